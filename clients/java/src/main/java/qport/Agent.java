package qport;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import qport.Batch.Ending;
import qport.v1.OpenTableResponse;

/**
 * Plays any number of games that learn into one table. It is safe to share between threads, and
 * calls made at about the same time travel together.
 *
 * <p>If the server is lost for good, the waiting futures fail with {@link QportException}, and so
 * does every later call.
 */
public final class Agent implements AutoCloseable {
  private static final int MAX_GAMES = 65_536;

  final Schema schema;
  private final Stream stream;
  private final OpenTableResponse opened;
  // Guarded by the stream's lock, as is lastId.
  private final Map<Long, Episode> episodes = new HashMap<>();
  private long lastId;

  Agent(Schema schema, Stream stream, OpenTableResponse opened) {
    this.schema = schema;
    this.stream = stream;
    this.opened = opened;
  }

  /** Starts describing the table of this name. */
  public static AgentBuilder builder(String table) {
    return new AgentBuilder(table);
  }

  /** Returns the game with this id. It costs nothing to keep, or to ask for again. */
  public Game game(long id) {
    return new Game(this, id);
  }

  /** Returns whether opening made the table. */
  public boolean created() {
    return opened.getCreated();
  }

  /** Returns how many transitions the table had learned from when it was opened. */
  public long transitions() {
    return opened.getTransitions();
  }

  /** Returns, in an evaluation, how many actions were chosen in a state unlike any learned from. */
  public long unseen() {
    return stream.unseen();
  }

  /** Delivers every call made so far, and abandons the episodes that are still running. */
  @Override
  public void close() {
    stream.close();
  }

  CompletableFuture<String> send(long game, Batch.Step step) {
    synchronized (stream) {
      stream.checkReady();
      // A lone game's calls each get a request, so that timing cannot change a seeded run.
      final boolean apart = episodes.isEmpty();
      Episode episode = episodes.get(game);
      if (episode == null && step.ending() == Ending.ABANDONED) {
        return CompletableFuture.completedFuture(null);
      }
      if (episode == null) {
        episode = start(game);
      }
      if (step.ending() != Ending.NONE) {
        episodes.remove(game);
      } else if (episode.waitingIn != null) {
        throw QportException.outOfTurn(
            "game " + game + " still waits for its last action. Wait for it, or use another id.");
      }
      var entry = new Batch.Entry(episode, step, new CompletableFuture<>());
      stream.submit(entry, apart);
      return entry.action();
    }
  }

  private Episode start(long game) {
    if (episodes.size() >= MAX_GAMES) {
      throw QportException.pastLimit(
          "65,536 games are in mid-episode. End or abandon those that are over.");
    }
    Episode episode = new Episode(++lastId);
    episodes.put(game, episode);
    return episode;
  }
}
