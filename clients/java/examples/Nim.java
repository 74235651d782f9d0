import java.util.List;
import java.util.Map;
import java.util.Random;
import qport.Agent;
import qport.Game;
import qport.State;

/**
 * Players take one to three sticks in turn, and whoever takes the last one wins. The agent moves
 * first, against an opponent who never misses a win. Start qport-server, then:
 *
 * <pre>java -cp "target/lib/*" examples/Nim.java</pre>
 */
public final class Nim {
  private static final List<String> TAKES = List.of("one", "two", "three");
  private static final int STICKS = 21;
  private static final Random RANDOM = new Random(1);

  /** Plays one episode, and returns whether the agent won. */
  private static boolean match(Game game) {
    int sticks = STICKS;
    for (int turn = 1; ; turn++) {
      State state = State.of(sticks + " left").legal(TAKES.subList(0, Math.min(sticks, 3)));
      // A game with frames would keep the future, and look at isDone() on each one.
      sticks -= TAKES.indexOf(game.act(state).join()) + 1;
      boolean won = sticks == 0;
      if (!won) {
        sticks -= sticks % 4 == 0 ? 1 + RANDOM.nextInt(3) : sticks % 4;
      }
      if (sticks == 0) {
        game.end(won ? 1 : -1, Map.of("turns", turn));
        return won;
      }
    }
  }

  /** Plays some matches, and returns the percentage won. */
  private static int play(int matches, boolean evaluate) {
    try (Agent agent =
        Agent.builder("nim")
            .actions("one", "two", "three")
            .learner("planner")
            .seed(1)
            .evaluate(evaluate)
            .open()) {
      int won = 0;
      for (int match = 0; match < matches; match++) {
        won += match(agent.game(0)) ? 1 : 0;
      }
      return 100 * won / matches;
    }
  }

  /** Trains, then evaluates. */
  public static void main(String[] args) {
    System.out.printf("The first 10 matches: %d%% won.%n", play(10, false));
    play(300, false);
    System.out.printf("After 300 more: %d%% won.%n", play(100, true));
  }
}
