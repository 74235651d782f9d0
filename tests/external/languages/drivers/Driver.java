import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.stream.Stream;
import qport.Agent;
import qport.AgentBuilder;
import qport.Game;
import qport.Policy;
import qport.QportException;
import qport.State;

/** Does what its standard input says, with the Java client. See ../driver.py. */
public final class Driver {
  private static final class Command {
    @com.google.gson.annotations.SerializedName("do")
    String verb;

    String table;
    String learner;
    String label;
    String key;
    String policy;
    String[] actions;
    List<String> legal;
    Map<String, Object> features = Map.of();
    Map<String, Double> figures = Map.of();
    Double discount;
    Long seed;
    double patience = 60;
    double reward;
    boolean evaluate;
    long game;
    int games;
    int steps;
    int times;

    State state() {
      Map<String, Double> values = new HashMap<>();
      features.forEach((name, value) -> values.put(name, (Double) value));
      return (key == null ? State.of(values) : State.of(key)).legal(legal);
    }
  }

  private static final List<CompletableFuture<String>> asked = new ArrayList<>();
  private static Agent agent;
  private static Policy policy;

  private static Object open(Command c) {
    AgentBuilder builder = Agent.builder(c.table).actions(c.actions).evaluate(c.evaluate);
    builder.patience(Duration.ofMillis((long) (1000 * c.patience)));
    c.features.forEach(
        (name, kind) -> {
          if (kind instanceof List<?> edges) {
            builder.bins(name, edges.stream().mapToDouble(edge -> (Double) edge).toArray());
          } else if (kind.equals("real")) {
            builder.real(name);
          } else {
            builder.count(name, ((Double) kind).intValue());
          }
        });
    if (c.learner != null) {
      builder.learner(c.learner);
    }
    if (c.label != null) {
      builder.label(c.label);
    }
    if (c.discount != null) {
      builder.settings(settings -> settings.setDiscount(c.discount));
    }
    if (c.seed != null) {
      builder.seed(c.seed);
    }
    agent = builder.open();
    return Map.of("created", agent.created(), "transitions", agent.transitions());
  }

  private static Object corridor(int games, int steps) {
    long started = System.nanoTime();
    int[] cells = new int[games];
    List<CompletableFuture<String>> actions = new ArrayList<>();
    for (int id = 0; id < games; id++) {
      actions.add(agent.game(id).act(State.of(Map.of("cell", 0))));
    }
    for (int step = 1; step <= steps; step++) {
      for (int id = 0; id < games; id++) {
        Game game = agent.game(id);
        int reward = -1;
        cells[id] = Math.max(0, cells[id] + (actions.get(id).join().equals("right") ? 1 : -1));
        if (cells[id] == 8) {
          game.end(reward);
          cells[id] = reward = 0;
        } else if (step == steps) {
          game.truncate(State.of(Map.of("cell", cells[id])), reward);
        }
        if (step < steps) {
          actions.set(id, game.act(State.of(Map.of("cell", cells[id])), reward));
        }
      }
    }
    return Map.of("seconds", (System.nanoTime() - started) / 1e9);
  }

  private static Object waitForActions() {
    var futures = List.copyOf(asked);
    asked.clear();
    futures.forEach(future -> future.exceptionally(error -> null).join());
    var actions = futures.stream().map(CompletableFuture::join).toList();
    return Map.of("actions", actions, "unseen", agent.unseen());
  }

  private static Object obey(Command c) {
    switch (c.verb) {
      case "open":
        return open(c);
      case "wait":
        return waitForActions();
      case "corridor":
        return corridor(c.games, c.steps);
      case "choose":
        var actions = Stream.generate(() -> policy.act(c.state())).limit(c.times).toList();
        double[] values = policy.values(c.state());
        double[] chances = policy.probabilities(c.state());
        return Map.of("values", values, "probabilities", chances, "actions", actions);
      case "load":
        policy = Policy.load(c.policy);
        break;
      case "act":
        asked.add(agent.game(c.game).act(c.state(), c.reward));
        break;
      case "end":
        agent.game(c.game).end(c.reward, c.figures);
        break;
      case "truncate":
        agent.game(c.game).truncate(c.state(), c.reward, c.figures);
        break;
      case "abandon":
        agent.game(c.game).abandon();
        break;
      default:
        agent.close();
    }
    return Map.of();
  }

  public static void main(String[] args) throws IOException {
    var json = new Gson();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      List<Object> results = new ArrayList<>();
      for (Command command : json.fromJson(line, Command[].class)) {
        try {
          results.add(obey(command));
        } catch (QportException | CompletionException error) {
          var refused = (QportException) (error.getCause() == null ? error : error.getCause());
          results.add(
              Map.of(
                  "error", refused.getMessage(), "code", refused.code(), "reason", refused.reason()));
        }
      }
      System.out.println(json.toJson(results));
    }
  }
}
