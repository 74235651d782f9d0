package qport;

import java.util.Collection;
import java.util.List;
import java.util.Map;

/** What a game sees at one moment, and what it may do there. */
public final class State {
  final Map<String, ? extends Number> features;
  final String key;
  final Collection<String> legal;

  private State(Map<String, ? extends Number> features, String key, Collection<String> legal) {
    this.features = features;
    this.key = key;
    this.legal = legal;
  }

  /** Describes a state by a value for each of the table's features. */
  public static State of(Map<String, ? extends Number> features) {
    return new State(features, "", null);
  }

  /** Names a state, for a table that has no features. */
  public static State of(String key) {
    return new State(Map.of(), key, null);
  }

  /** Returns this state with only these actions allowed. */
  public State legal(Collection<String> actions) {
    return new State(features, key, actions);
  }

  /** Returns this state with only these actions allowed. */
  public State legal(String... actions) {
    return legal(List.of(actions));
  }
}
