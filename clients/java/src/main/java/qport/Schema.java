package qport;

import static java.nio.charset.StandardCharsets.UTF_8;
import static qport.QportException.invalid;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import qport.v1.Feature;
import qport.v1.Observations;

/**
 * Turns names into columns. The server checks all this too, but a request that it refuses ends the
 * stream for every game, while a mistake caught here costs only the call that made it.
 */
final class Schema {
  /** An observation as it travels. {@code legal} has a flag per action; null allows all. */
  record Seen(double[] features, String key, boolean[] legal) {}

  private static final int MAX_KEY_BYTES = 1024;

  final List<String> actions;

  /** Holds the place of an observation that the server does not read. */
  final Seen blank;

  private final List<Feature> features;
  private final Map<String, Integer> actionIndex = new HashMap<>();

  Schema(List<Feature> features, List<String> actions) {
    this.features = List.copyOf(features);
    this.actions = List.copyOf(actions);
    blank = new Seen(new double[features.size()], "", null);
    actions.forEach(name -> actionIndex.put(name, actionIndex.size()));
  }

  Seen see(State state) {
    if (features.isEmpty()
        && (state.key.isEmpty() || state.key.getBytes(UTF_8).length > MAX_KEY_BYTES)) {
      throw invalid(
          "a table without features needs a key of 1 to 1,024 bytes, not \"%.40s\".", state.key);
    }
    boolean[] legal = state.legal == null ? null : mask(state.legal);
    return new Seen(values(state.features), state.key, legal);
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

  /** Returns a reward or a figure, if the contract allows it. */
  static double amount(String what, double value) {
    if (Math.abs(value) <= 1e100) {
      return value;
    }
    throw invalid("%s must be a number from -1e100 to 1e100, not %s.", what, value);
  }

  private double[] values(Map<String, ? extends Number> given) {
    double[] values = new double[features.size()];
    for (int index = 0; index < values.length; index++) {
      String name = features.get(index).getName();
      int count = features.get(index).getCount();
      Number number = given.get(name);
      if (number == null) {
        throw invalid("feature \"%s\" is missing from the state.", name);
      }
      double value = number.doubleValue();
      if (count > 0 && !(value >= 0 && value < count && value == Math.floor(value))) {
        throw invalid(
            "feature \"%s\" must be a whole number from 0 to %d, not %s.", name, count - 1, number);
      }
      if (!Double.isFinite(value)) {
        throw invalid("feature \"%s\" must be a finite number, not %s.", name, number);
      }
      values[index] = value;
    }
    return values;
  }

  private boolean[] mask(Collection<String> legal) {
    if (legal.isEmpty()) {
      throw invalid("no action is legal. Allow one, or end the episode.");
    }
    boolean[] mask = new boolean[actions.size()];
    for (String name : legal) {
      Integer index = actionIndex.get(name);
      if (index == null) {
        throw invalid("action \"%s\" is not one of %s.", name, String.join(", ", actions));
      }
      mask[index] = true;
    }
    return mask;
  }
}
