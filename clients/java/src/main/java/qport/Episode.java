package qport;

import java.util.Collection;
import qport.v1.RunningGames;

/** One episode of one game. Each has its own id, so an ending and a new start share a request. */
final class Episode {
  final long id;

  /** The batch that holds its latest call, until that is answered. */
  Batch waitingIn;

  // How it stood after the last step that the server took.
  Schema.Seen seen;
  int action;
  double score;
  long steps;

  Episode(long id) {
    this.id = id;
  }

  /** Describes unfinished episodes to a new stream. */
  static RunningGames describe(Collection<Episode> episodes, Schema schema) {
    var games = RunningGames.newBuilder();
    for (Episode episode : episodes) {
      games.addGameIds(episode.id).addActions(episode.action);
      games.addScores(episode.score).addSteps(episode.steps);
    }
    var seen = episodes.stream().map(episode -> episode.seen).toList();
    return games.setObservations(schema.observations(seen)).build();
  }
}
