package qport;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.grpc.Status.Code;
import io.grpc.stub.StreamObserver;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import qport.v1.LearnerServiceGrpc;
import qport.v1.OpenTableRequest;
import qport.v1.PlayRequest;
import qport.v1.PlayResponse;
import qport.v1.Reason;

/** Delivers entries in order and exactly once, over as many Play calls as that takes. */
final class Stream {
  private static final int MAX_IN_FLIGHT = 4;
  private static final int MAX_WAITING = 131_072;
  private static final long NEAR_NANOS = 2_000_000;
  private static final long TICK_MILLIS = 100;
  // Futures complete here, and never on the network's thread, so a game's callback may block.
  private static final Executor WORKERS =
      Executors.newCachedThreadPool(
          task -> {
            Thread thread = new Thread(task, "qport");
            thread.setDaemon(true);
            return thread;
          });
  private static final Executor NEXT_TICK =
      CompletableFuture.delayedExecutor(TICK_MILLIS, MILLISECONDS, WORKERS);

  private final Connection connection;
  private final Schema schema;
  private final PlayRequest header;
  private final OpenTableRequest table;
  private final CompletableFuture<Void> finished = new CompletableFuture<>();
  private final Set<Episode> running = new HashSet<>();

  /** Unanswered batches, oldest first. The first {@code written} of them are on the call. */
  private final List<Batch> batches = new ArrayList<>();

  private StreamObserver<PlayRequest> call;
  private volatile long clientId; // 0 once the server has forgotten it.
  private long sequence;
  private int written;
  private int waiting;
  private long unseen;
  private long silentMillis;
  private String lastBreak = "it did not reply";
  private boolean near;
  private boolean paused;
  private boolean closing;
  private QportException failure;
  // Nobody need wait for an ending, so the next call reports its refusal.
  private QportException refusedEnding;

  /** The header goes with a call's first message, and {@code table} asks for a new client id. */
  Stream(
      Connection connection, Schema schema, PlayRequest header, long id, OpenTableRequest table) {
    this.connection = connection;
    this.schema = schema;
    this.header = header;
    this.clientId = id;
    this.table = table;
    NEXT_TICK.execute(this::tick);
  }

  synchronized long unseen() {
    return unseen;
  }

  /** Throws unless the stream can take another entry. */
  synchronized void checkReady() {
    report();
    if (closing) {
      throw QportException.outOfTurn("this agent is closed.");
    }
    if (waiting >= MAX_WAITING) {
      throw QportException.pastLimit(
          "131,072 calls are waiting for the server. Wait for some before making more.");
    }
  }

  /** With {@code apart}, the entry does not join the calls before it. */
  synchronized void submit(Batch.Entry entry, boolean apart) {
    waiting++;
    Batch last = batches.size() > written ? batches.get(batches.size() - 1) : null;
    if (last == null || apart || last.inDoubt || !last.add(entry)) {
      Batch batch = new Batch(++sequence);
      batch.add(entry);
      batches.add(batch);
      if (mayWrite()) {
        WORKERS.execute(this::pump);
      }
    }
  }

  void close() {
    synchronized (this) {
      closing = true;
      pump();
    }
    finished.join();
    report();
  }

  private synchronized void report() {
    QportException error = failure == null ? refusedEnding : failure;
    refusedEnding = null;
    if (error != null) {
      // A copy, because try-with-resources cannot suppress the exception that it is handling.
      throw error.adding("");
    }
  }

  private synchronized void pump() {
    if (closing && batches.isEmpty()) {
      if (call == null) {
        stop(null);
      } else if (!paused) {
        paused = true;
        call.onCompleted();
      }
    }
    while (mayWrite()) {
      batches.get(written).sentAtNanos = System.nanoTime();
      PlayRequest.Builder request = batches.get(written++).request(schema, clientId);
      if (call == null) {
        request.mergeFrom(header);
        if (!running.isEmpty()) {
          request.setResume(Episode.describe(running, schema));
        }
        call = LearnerServiceGrpc.newStub(connection.channel).play(new Replies());
      }
      call.onNext(request.build());
    }
  }

  /**
   * Holds the newest batch back for the last reply of a near server: that wait is short, and one
   * full request costs the server less than several small ones.
   */
  private boolean mayWrite() {
    int heldBack = near && written > 0 ? 1 : 0;
    return !paused && written < Math.min(batches.size() - heldBack, MAX_IN_FLIGHT);
  }

  private synchronized void answer(PlayResponse reply) {
    if (written == 0) {
      return;
    }
    Batch batch = batches.remove(0);
    written--;
    waiting -= batch.entries.size();
    silentMillis = 0;
    near |= System.nanoTime() - batch.sentAtNanos < NEAR_NANOS;
    unseen += reply.getUnseen();
    Map<Integer, QportException> errors = new HashMap<>();
    reply.getRefusalsList().forEach(each -> errors.put(each.getEntry(), new QportException(each)));
    for (int index = 0; index < batch.entries.size(); index++) {
      Batch.Entry entry = batch.entries.get(index);
      Episode episode = entry.episode();
      if (episode.waitingIn == batch) {
        episode.waitingIn = null;
      }
      if (entry.step().ending() != Batch.Ending.NONE) {
        running.remove(episode);
        refusedEnding = refusedEnding == null ? errors.get(index) : refusedEnding;
      } else if (!errors.containsKey(index)) {
        advance(episode, entry.step(), reply.getActions(index));
      }
    }
    WORKERS.execute(() -> complete(batch, reply, errors));
    pump();
  }

  private void advance(Episode episode, Batch.Step step, int action) {
    if (episode.seen == null) {
      running.add(episode);
    } else {
      episode.score += step.reward();
      episode.steps++;
    }
    episode.seen = step.seen();
    episode.action = action;
  }

  private void complete(Batch batch, PlayResponse reply, Map<Integer, QportException> errors) {
    errors.forEach((index, why) -> batch.entries.get(index).action().completeExceptionally(why));
    for (int index = 0; index < batch.entries.size(); index++) {
      batch.entries.get(index).action().complete(schema.actions.get(reply.getActions(index)));
    }
  }

  private synchronized void broke(QportException why) {
    boolean firstSending = written > 0 && !batches.get(0).inDoubt;
    if (why.code() == Code.UNAVAILABLE) {
      batches.subList(0, written).forEach(batch -> batch.inDoubt = true);
    } else if (why.reason() == Reason.REASON_CLIENT_FORGOTTEN && firstSending) {
      clientId = 0;
    } else {
      stop(why);
    }
    lastBreak = why.getMessage();
    call = null;
    written = 0;
    paused = true;
    pump();
    if (!finished.isDone()) {
      NEXT_TICK.execute(this::retry);
    }
  }

  private void retry() {
    connection.channel.resetConnectBackoff();
    try {
      clientId = clientId == 0 ? connection.openTable(table).getClientId() : clientId;
    } catch (QportException why) {
      broke(why);
      return;
    }
    synchronized (this) {
      paused = false;
      pump();
    }
  }

  /** Counts silence in ticks, so that time spent in a debugger or asleep is not held against it. */
  private synchronized void tick() {
    if (waiting > 0 || closing) {
      silentMillis += TICK_MILLIS;
    }
    if (silentMillis > connection.patienceMillis) {
      String away =
          "the qport server at %s has been away for %s s. Everything that it answered is stored."
              + " Start it again and open a new agent. (%s)";
      String message = away.formatted(connection.server, silentMillis / 1000, lastBreak);
      stop(waiting > 0 ? QportException.outage(message) : null);
    } else if (!finished.isDone()) {
      NEXT_TICK.execute(this::tick);
    }
  }

  private synchronized void stop(QportException reason) {
    if (finished.isDone()) {
      return;
    }
    failure = reason;
    var lost = batches.stream().flatMap(batch -> batch.entries.stream()).toList();
    WORKERS.execute(() -> lost.forEach(entry -> entry.action().completeExceptionally(reason)));
    batches.clear();
    written = 0;
    connection.channel.shutdownNow();
    finished.complete(null);
  }

  private final class Replies implements StreamObserver<PlayResponse> {
    @Override
    public void onNext(PlayResponse reply) {
      answer(reply);
    }

    // These two can run inside the call that opens the stream, so they leave it first.
    @Override
    public void onError(Throwable error) {
      WORKERS.execute(() -> broke(QportException.of(error)));
    }

    @Override
    public void onCompleted() {
      WORKERS.execute(() -> broke(QportException.outage("it ended the stream")));
    }
  }
}
