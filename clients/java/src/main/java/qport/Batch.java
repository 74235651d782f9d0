package qport;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import qport.v1.Observations;
import qport.v1.PlayRequest;
import qport.v1.Stamp;

/** The entries of one request. */
final class Batch {
  enum Ending {
    NONE,
    TERMINATED,
    TRUNCATED,
    ABANDONED
  }

  /** What a game reports. {@code figures} is null unless the episode ends with a score. */
  record Step(Schema.Seen seen, double reward, Ending ending, Map<String, Double> figures) {}

  /** One call of a game. */
  record Entry(Episode episode, Step step, CompletableFuture<String> action) {}

  // With the most features and actions that a table may have, this stays under the message limit.
  private static final int MAX_ENTRIES = 4096;

  final List<Entry> entries = new ArrayList<>();

  /** It was on a stream that broke, so the server may have learned it. */
  boolean inDoubt;

  long sentAtNanos;

  private final long sequence;
  private Set<String> figureNames;

  Batch(long sequence) {
    this.sequence = sequence;
  }

  /** Adds an entry if it fits: an episode appears once, and all endings name the same figures. */
  boolean add(Entry entry) {
    if (entries.size() == MAX_ENTRIES || entry.episode().waitingIn == this) {
      return false;
    }
    Map<String, Double> figures = entry.step().figures();
    if (figures != null) {
      if (figureNames != null && !figureNames.equals(figures.keySet())) {
        return false;
      }
      figureNames = figures.keySet();
    }
    entry.episode().waitingIn = this;
    return entries.add(entry);
  }

  PlayRequest.Builder request(Schema schema, long clientId) {
    Observations seen = schema.observations(entries.stream().map(e -> e.step().seen()).toList());
    var request =
        PlayRequest.newBuilder()
            .setStamp(Stamp.newBuilder().setClientId(clientId).setSequence(sequence))
            .addAllFeatures(seen.getFeaturesList())
            .addAllKeys(seen.getKeysList())
            .addAllLegal(seen.getLegalList());
    boolean anyEnding = entries.stream().anyMatch(e -> e.step().ending() != Ending.NONE);
    for (Entry entry : entries) {
      request.addGameIds(entry.episode().id).addRewards(entry.step().reward());
      if (anyEnding) {
        request.addTerminated(entry.step().ending() == Ending.TERMINATED);
        request.addTruncated(entry.step().ending() == Ending.TRUNCATED);
        request.addAbandoned(entry.step().ending() == Ending.ABANDONED);
      }
    }
    for (String name : figureNames == null ? Set.<String>of() : figureNames) {
      var figure = request.addFiguresBuilder().setName(name);
      for (Entry entry : entries) {
        figure.addValues(entry.step().figures() == null ? 0 : entry.step().figures().get(name));
      }
    }
    return request;
  }
}
