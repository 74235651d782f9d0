package qport;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import qport.Batch.Ending;
import qport.Batch.Step;

/**
 * One of the games, or one of the characters of a game, that share an {@link Agent}.
 *
 * <p>No method blocks. A bad call fails alone, with a {@link QportException}: at once for a wrong
 * name, and otherwise through its future. Endings need not be waited for: {@link Agent#close}
 * delivers them, and the agent's next call throws if one was refused.
 */
public final class Game {
  private final Agent agent;
  private final long id;

  Game(Agent agent, long id) {
    this.agent = agent;
    this.id = id;
  }

  /** Reports what the game sees, with no reward, and asks for its next action. */
  public CompletableFuture<String> act(State state) {
    return act(state, 0);
  }

  /** Reports what the game sees and what its previous action earned, and asks for the next. */
  public CompletableFuture<String> act(State state, double reward) {
    return agent.send(id, new Step(agent.schema.see(state), reward, Ending.NONE, null));
  }

  /** The episode ended by the game's own rules, so nothing follows this reward. */
  public CompletableFuture<Void> end(double reward) {
    return end(reward, Map.of());
  }

  /** Ends the episode, with numbers to chart for the whole of it, such as the damage dealt. */
  public CompletableFuture<Void> end(double reward, Map<String, ? extends Number> figures) {
    return finish(new Step(agent.schema.blank, reward, Ending.TERMINATED, copy(figures)));
  }

  /** The episode was cut short, by a time limit say, so its last state keeps its value. */
  public CompletableFuture<Void> truncate(State state, double reward) {
    return truncate(state, reward, Map.of());
  }

  /** Cuts the episode short, with numbers to chart for the whole of it. */
  public CompletableFuture<Void> truncate(
      State state, double reward, Map<String, ? extends Number> figures) {
    return finish(new Step(agent.schema.see(state), reward, Ending.TRUNCATED, copy(figures)));
  }

  /** The game broke, so nothing is learned from its last action. */
  public CompletableFuture<Void> abandon() {
    return finish(new Step(agent.schema.blank, 0, Ending.ABANDONED, null));
  }

  private CompletableFuture<Void> finish(Step step) {
    return agent.send(id, step).thenAccept(ignored -> {});
  }

  private static Map<String, Double> copy(Map<String, ? extends Number> figures) {
    Map<String, Double> amounts = new HashMap<>();
    figures.forEach((name, value) -> amounts.put(name, value.doubleValue()));
    return amounts;
  }
}
