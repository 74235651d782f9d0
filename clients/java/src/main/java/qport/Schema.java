package qport;

import static qport.QportException.invalid;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import qport.v1.Observations;
import qport.v1.Reason;

/** Turns names into columns. Whether their values are allowed is for the server to say. */
final class Schema {
  /** An observation as it travels. {@code legal} has a flag per action; null allows all. */
  record Seen(double[] features, String key, boolean[] legal) {}

  final List<String> actions;

  /** Holds the place of an observation that the server does not read. */
  final Seen blank;

  private final List<String> features;
  private final Map<String, Integer> actionIndex = new HashMap<>();

  Schema(List<String> features, List<String> actions) {
    this.features = List.copyOf(features);
    this.actions = List.copyOf(actions);
    blank = new Seen(new double[features.size()], "", null);
    actions.forEach(name -> actionIndex.put(name, actionIndex.size()));
  }

  Seen see(State state) {
    double[] values = new double[features.size()];
    for (int index = 0; index < values.length; index++) {
      String name = features.get(index);
      Number number = state.features.get(name);
      if (number == null) {
        throw invalid(Reason.REASON_BAD_OBSERVATION, "feature \"%s\" is missing.", name);
      }
      values[index] = number.doubleValue();
    }
    if (state.legal == null) {
      return new Seen(values, state.key, null);
    }
    boolean[] legal = new boolean[actions.size()];
    for (String name : state.legal) {
      if (!actionIndex.containsKey(name)) {
        throw invalid(Reason.REASON_BAD_ACTION, "action \"%s\" is not one of %s.", name, actions);
      }
      legal[actionIndex.get(name)] = true;
    }
    return new Seen(values, state.key, legal);
  }

  Observations observations(List<Seen> rows) {
    var columns = Observations.newBuilder();
    boolean masked = rows.stream().anyMatch(row -> row.legal() != null);
    for (Seen row : rows) {
      for (double value : row.features()) {
        columns.addFeatures(value);
      }
      if (features.isEmpty()) {
        columns.addKeys(row.key());
      }
      for (int action = 0; masked && action < actions.size(); action++) {
        columns.addLegal(row.legal() == null || row.legal()[action]);
      }
    }
    return columns.build();
  }
}
