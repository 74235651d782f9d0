package qport;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.grpc.Status;
import io.grpc.Status.Code;
import io.grpc.stub.StreamObserver;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;
import qport.v1.LearnerServiceGrpc;
import qport.v1.PlayRequest;
import qport.v1.PlayResponse;

/** Delivers entries in order and exactly once, over as many Play calls as that takes. */
final class Stream {
  private static final int MAX_IN_FLIGHT = 4;
  private static final int MAX_WAITING = 131_072;
  private static final long NEAR_NANOS = 2_000_000;
  private static final long TICK_MILLIS = 100;
  // What a server that stops, or a connection that drops, looks like from here.
  private static final Set<Code> BROKEN = Set.of(Code.UNAVAILABLE, Code.CANCELLED, Code.OK);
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
  private final LongSupplier register;
  private final CompletableFuture<Void> finished = new CompletableFuture<>();
  private final Set<Episode> running = new HashSet<>();

  /** Unanswered batches, oldest first. The first {@code written} of them are on the call. */
  private final List<Batch> batches = new ArrayList<>();

  private StreamObserver<PlayRequest> call;
  private long clientId;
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

  /** The header holds the fields that are read from a call's first message. */
  Stream(Connection connection, Schema schema, PlayRequest header, long id, LongSupplier register) {
    this.connection = connection;
    this.schema = schema;
    this.header = header;
    this.clientId = id;
    this.register = register;
    NEXT_TICK.execute(this::tick);
  }

  synchronized long unseen() {
    return unseen;
  }

  /** Throws unless the stream can take another entry. */
  synchronized void checkReady() {
    if (failure != null) {
      throw failure;
    }
    if (closing) {
      throw new QportException(Code.FAILED_PRECONDITION, "this agent is closed.");
    }
    if (waiting >= MAX_WAITING) {
      throw new QportException(
          Code.RESOURCE_EXHAUSTED,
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
    if (failure != null) {
      // A copy, because try-with-resources cannot suppress the exception that it is handling.
      throw new QportException(failure.code(), "%s", failure.getMessage());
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
    int index = 0;
    for (Batch.Entry entry : batch.entries) {
      Episode episode = entry.episode();
      if (episode.seen == null) {
        running.add(episode);
      } else {
        episode.score += entry.step().reward();
        episode.steps++;
      }
      if (entry.step().ending() != Batch.Ending.NONE) {
        running.remove(episode);
      }
      if (episode.waitingIn == batch) {
        episode.waitingIn = null;
      }
      episode.seen = entry.step().seen();
      episode.action = reply.getActions(index++);
    }
    WORKERS.execute(() -> complete(batch, reply));
    pump();
  }

  private void complete(Batch batch, PlayResponse reply) {
    for (int index = 0; index < batch.entries.size(); index++) {
      batch.entries.get(index).action().complete(schema.actions.get(reply.getActions(index)));
    }
  }

  private synchronized void broke(Status status) {
    QportException reason = QportException.of(status);
    lastBreak = reason.getMessage();
    if (reason.code() == Code.FAILED_PRECONDITION && written > 0 && !batches.get(0).inDoubt) {
      WORKERS.execute(this::renewId);
    } else if (BROKEN.contains(reason.code()) || lastBreak.contains("RST_STREAM")) {
      batches.subList(0, written).forEach(batch -> batch.inDoubt = true);
      NEXT_TICK.execute(this::retry);
    } else {
      stop(reason);
    }
    call = null;
    written = 0;
    paused = true;
    pump();
  }

  private synchronized void retry() {
    connection.channel.resetConnectBackoff();
    paused = false;
    pump();
  }

  private void renewId() {
    try {
      long id = register.getAsLong();
      synchronized (this) {
        clientId = id;
        retry();
      }
    } catch (QportException error) {
      if (error.code() == Code.UNAVAILABLE && !finished.isDone()) {
        NEXT_TICK.execute(this::renewId);
      } else {
        stop(error);
      }
    }
  }

  /** Counts silence in ticks, so that time spent in a debugger or asleep is not held against it. */
  private synchronized void tick() {
    if (waiting > 0 || closing) {
      silentMillis += TICK_MILLIS;
    }
    if (silentMillis > connection.patienceMillis) {
      var away =
          new QportException(
              Code.UNAVAILABLE,
              "the qport server at %s has been away for %s s. Everything that it answered is"
                  + " stored. Start it again and open a new agent. (%s)",
              connection.server,
              connection.patienceMillis / 1000.0,
              lastBreak);
      stop(waiting > 0 ? away : null);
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
      WORKERS.execute(() -> broke(Status.fromThrowable(error)));
    }

    @Override
    public void onCompleted() {
      WORKERS.execute(() -> broke(Status.OK.withDescription("it ended the stream")));
    }
  }
}
