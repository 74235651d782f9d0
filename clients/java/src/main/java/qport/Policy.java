package qport;

import static qport.Network.require;
import static qport.QportException.badRequest;
import static qport.QportException.invalid;
import static qport.v1.Reason.REASON_BAD_OBSERVATION;
import static qport.v1.Reason.REASON_NO_LEGAL_ACTION;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonParseException;
import com.google.gson.TypeAdapter;
import com.google.gson.stream.JsonReader;
import com.google.gson.stream.JsonWriter;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;

/** Plays what {@code qport export} wrote, with no server. It is safe to share between threads. */
public final class Policy {
  private record Head(String format, int version) {}

  private record Bins(double[] edges) {}

  private record Feature(String name, long count, Bins bins) {
    static boolean isWhole(Feature one) {
      return one != null && one.name != null && (one.bins == null || one.bins.edges != null);
    }
  }

  /** The state is a key, or a list with a bin for each feature. */
  private record Row(Object state, double[] values) {
    boolean fits(int features, int actions) {
      boolean binned = state instanceof List<?> bins && bins.size() == features;
      boolean named = features == 0 ? state instanceof String : binned;
      return named && values != null && values.length == actions;
    }
  }

  /** As a boolean, softmax would take any text. */
  private record Body(
      int version,
      List<Feature> features,
      List<String> actions,
      Object softmax,
      List<Row> states,
      Network network) {
    /** Finds what an edit may have broken, so that playing cannot fail. */
    void check() {
      require(actions != null && !actions.isEmpty() && !actions.contains(null), "actions");
      require(features != null && features.stream().allMatch(Feature::isWhole), "features");
      require(softmax == null || softmax instanceof Boolean, "softmax");
      if (version == NETWORK_VERSION) {
        require(network != null, "network");
        network.check(features.size(), actions.size());
      } else {
        require(states != null && !states.contains(null), "states");
        states.forEach(row -> require(row.fits(features.size(), actions.size()), "states"));
      }
    }
  }

  /** Gson's own lets null and infinity through. */
  private static final class Finite extends TypeAdapter<Double> {
    @Override
    public Double read(JsonReader in) throws IOException {
      double number = in.nextDouble();
      require(Double.isFinite(number), in.getPreviousPath());
      return number;
    }

    @Override
    public void write(JsonWriter out, Double number) throws IOException {
      out.value(number);
    }
  }

  private static final int NETWORK_VERSION = 2;
  private static final int NEWEST_VERSION = 2;
  private static final Gson GSON =
      new GsonBuilder()
          .registerTypeAdapter(double.class, new Finite())
          .registerTypeAdapter(Double.class, new Finite())
          .create();

  private final List<Feature> features;
  private final Schema schema;
  private final boolean softmax;
  private final Network network;
  private final Map<Object, double[]> table = new HashMap<>();

  private Policy(Body file) {
    file.check();
    features = file.features;
    schema = new Schema(features.stream().map(Feature::name).toList(), file.actions);
    softmax = Boolean.TRUE.equals(file.softmax);
    network = file.version == NETWORK_VERSION ? file.network : null;
    if (network == null) {
      file.states.forEach(row -> table.put(row.state, row.values));
    }
  }

  /** Reads the text of an export, as from {@code Files.readString}. */
  public static Policy load(String json) {
    String help = "this is not a policy. Pass the whole of the JSON that `qport export` wrote.";
    try {
      Head head = GSON.fromJson(json, Head.class);
      if (head == null || !Arrays.asList("qport-policy", "qport-table").contains(head.format)) {
        throw badRequest(help);
      }
      if (head.version < 1 || head.version > NEWEST_VERSION) {
        throw badRequest("the policy has version %d. Use a newer qport's client.", head.version);
      }
      return new Policy(GSON.fromJson(json, Body.class));
    } catch (JsonParseException | NumberFormatException error) {
      throw badRequest("%s (%s)", help, error.getMessage());
    }
  }

  /** Returns a best legal action, or where the policy is itself random, a draw from it. */
  public String act(State state) {
    double[] chances = probabilities(state);
    double draw = ThreadLocalRandom.current().nextDouble();
    int drawn = 0;
    for (int action = 0; action < chances.length && draw >= 0; action++) {
      drawn = chances[action] > 0 ? action : drawn;
      draw -= chances[action];
    }
    return schema.actions.get(drawn);
  }

  /** Returns the chance that {@link #act} gives each action, in the table's order. */
  public double[] probabilities(State state) {
    Schema.Seen seen = schema.see(state);
    double[] values = rate(seen);
    for (int action = 0; seen.legal() != null && action < values.length; action++) {
      values[action] = seen.legal()[action] ? values[action] : Double.NEGATIVE_INFINITY;
    }
    double best = Arrays.stream(values).max().orElseThrow();
    if (best == Double.NEGATIVE_INFINITY) {
      throw invalid(REASON_NO_LEGAL_ACTION, "no action is legal. Allow one.");
    }
    double[] weights =
        Arrays.stream(values).map(x -> softmax || x == best ? Math.exp(x - best) : 0).toArray();
    double total = Arrays.stream(weights).sum();
    return Arrays.stream(weights).map(weight -> weight / total).toArray();
  }

  /** Returns how the policy rates each action: all zero in a state that a table never saw. */
  public double[] values(State state) {
    return rate(schema.see(state));
  }

  /** Stands in for the server. */
  private void check(Schema.Seen seen) {
    if (features.isEmpty() && seen.key().isEmpty()) {
      throw invalid(REASON_BAD_OBSERVATION, "this policy has no features, so it needs a key.");
    }
    for (int index = 0; index < features.size(); index++) {
      long count = features.get(index).count;
      double x = seen.features()[index];
      if (count > 0 ? !(x >= 0 && x < count && x == Math.floor(x)) : !Double.isFinite(x)) {
        String rule = count > 0 ? "a whole number from 0 to " + (count - 1) : "a finite number";
        String name = features.get(index).name;
        throw invalid(REASON_BAD_OBSERVATION, "feature \"%s\" is %s, not %s.", name, x, rule);
      }
    }
  }

  /** Returns a new array, which the caller may change. */
  private double[] rate(Schema.Seen seen) {
    check(seen);
    if (network != null) {
      return network.values(seen.features());
    }
    List<Double> bins = new ArrayList<>();
    for (Feature feature : features) {
      double x = seen.features()[bins.size()];
      bins.add(
          feature.bins == null
              ? Math.abs(x) // Names -0 as 0.
              : Arrays.stream(feature.bins.edges).filter(edge -> x >= edge).count());
    }
    double[] values = table.getOrDefault(features.isEmpty() ? seen.key() : bins, new double[0]);
    return Arrays.copyOf(values, schema.actions.size());
  }
}
