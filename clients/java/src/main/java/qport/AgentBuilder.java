package qport;

import static qport.QportException.badRequest;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import qport.v1.Algorithm;
import qport.v1.OpenTableRequest;
import qport.v1.OpenTableResponse;
import qport.v1.PlayRequest;
import qport.v1.Settings;

/** Describes a table and how to reach it. Only the actions are required. */
public final class AgentBuilder {
  private final OpenTableRequest.Builder table = OpenTableRequest.newBuilder();
  private final PlayRequest.Builder header = PlayRequest.newBuilder();
  private String server = environment("QPORT_SERVER");
  private String token = environment("QPORT_TOKEN");
  private String ca = environment("QPORT_CA");
  private Duration patience = Duration.ofMinutes(1);

  AgentBuilder(String name) {
    table.setTable(name).setRegisterClient(true);
    header.setTable(name).setRefuseInReply(true);
    label(name);
  }

  /** Adds a feature that is a whole number from 0 to count - 1. With none, keys name the states. */
  public AgentBuilder count(String name, int count) {
    if (count < 1) {
      throw badRequest("feature \"%s\" needs a count of at least 1, not %d.", name, count);
    }
    table.addFeaturesBuilder().setName(name).setCount(count);
    return this;
  }

  /** Adds a feature that is a real number, learned from as it is. */
  public AgentBuilder real(String name) {
    table.addFeaturesBuilder().setName(name).setReal(true);
    return this;
  }

  /** Adds a feature that is a real number, cut at ascending edges. */
  public AgentBuilder bins(String name, double... edges) {
    var bins = table.addFeaturesBuilder().setName(name).getBinsBuilder();
    Arrays.stream(edges).forEach(bins::addEdges);
    return this;
  }

  /** Adds actions. */
  public AgentBuilder actions(String... names) {
    table.addAllActions(List.of(names));
    return this;
  }

  /** Picks a learner, such as "planner". Without one, an existing table keeps its own. */
  public AgentBuilder learner(String name) {
    List<String> learners =
        Algorithm.getDescriptor().getValues().stream()
            .skip(1)
            .map(value -> value.getName().replace("ALGORITHM_", "").replace('_', '-'))
            .map(learner -> learner.toLowerCase(Locale.ROOT))
            .toList();
    if (!learners.contains(name)) {
      throw badRequest("learner \"%s\" is not one of %s.", name, String.join(", ", learners));
    }
    return settings(chosen -> chosen.setAlgorithm(Algorithm.values()[learners.indexOf(name) + 1]));
  }

  /** Says how the table learns, as in {@code settings(s -> s.setDiscount(0.9))}. */
  public AgentBuilder settings(Consumer<Settings.Builder> change) {
    change.accept(table.getSettingsBuilder());
    return this;
  }

  /** Follows the learned policy without exploring, and learns nothing. The table must exist. */
  public AgentBuilder evaluate(boolean evaluate) {
    table.setMustExist(evaluate);
    header.setEvaluate(evaluate);
    return this;
  }

  /** Makes the random choices of the agent, and of a table that it creates, repeatable. */
  public AgentBuilder seed(long seed) {
    header.setSeed(seed);
    table.getSettingsBuilder().setSeed(seed);
    return this;
  }

  /** Labels the agent's episodes in charts. Defaults to the table's name. */
  public AgentBuilder label(String label) {
    header.getRunBuilder().setGame(label);
    return this;
  }

  /** Sets HOST:PORT. Defaults to QPORT_SERVER, then 127.0.0.1:50051. */
  public AgentBuilder server(String server) {
    this.server = server;
    return this;
  }

  /** Sets the server's token. Defaults to QPORT_TOKEN. */
  public AgentBuilder token(String token) {
    this.token = token;
    return this;
  }

  /** Sets the path of the PEM certificate to trust, which turns TLS on. Defaults to QPORT_CA. */
  public AgentBuilder ca(String path) {
    this.ca = path;
    return this;
  }

  /** Sets how long a call may wait for an absent server: at least a second, by default a minute. */
  public AgentBuilder patience(Duration patience) {
    this.patience = patience;
    return this;
  }

  /** Creates the table, or joins it if it exists with the same features and actions. */
  public Agent open() {
    String address = server.isEmpty() ? "127.0.0.1:50051" : server;
    var connection = new Connection(address, token.strip(), ca, patience);
    OpenTableResponse opened;
    try {
      opened = connection.openTable(table.build());
    } catch (QportException error) {
      connection.channel.shutdownNow();
      throw error;
    }
    header.getRunBuilder().setId(ThreadLocalRandom.current().nextLong());
    var features = table.getFeaturesList().stream().map(each -> each.getName()).toList();
    var schema = new Schema(features, table.getActionsList());
    var rejoin = table.clone().setMustExist(true).build();
    var stream = new Stream(connection, schema, header.build(), opened.getClientId(), rejoin);
    return new Agent(schema, stream, opened);
  }

  private static String environment(String name) {
    return System.getenv().getOrDefault(name, "");
  }
}
