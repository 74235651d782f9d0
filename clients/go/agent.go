// Package qport lets a game learn into a table on a qport server.
package qport

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "qport/gen/qport/v1"
)

// Settings says how a table learns. Unset fields take the learner's defaults.
type Settings = pb.Settings

// Config describes a table and how to reach it. Only Actions is required.
type Config struct {
	Features []Feature // With none, each state is named by a key.
	Actions  []string
	Learner  string    // Such as "planner" or "network". If empty, an existing table keeps its own.
	Settings *Settings // Such as &Settings{Discount: new(0.9)}.
	Evaluate bool      // Follow the learned policy without exploring, and learn nothing. The table must exist.
	Seed     *uint64   // Makes the random choices of this agent, and of a table that it creates, repeatable.
	Label    string    // Labels this agent's episodes in charts. Defaults to the table's name.

	Server   string        // HOST:PORT. Defaults to QPORT_SERVER, then 127.0.0.1:50051.
	Token    string        // Defaults to QPORT_TOKEN.
	CA       string        // The path of the PEM certificate to trust, which turns TLS on. Defaults to QPORT_CA.
	Patience time.Duration // How long a call may wait for a server that has gone away: at least a second, by default a minute.
}

// Step is what one game reports at one moment.
type Step struct {
	Game     uint64   // Tells apart the games, or the characters of one game, that share an agent.
	Features Values   // What the game sees.
	Key      string   // The state's name, for a table that has no features.
	Legal    []string // The actions allowed now. Nil allows all.
	Reward   float64  // What the game's previous action earned.
	Figures  Values   // For an ending: numbers to chart for the whole episode, such as the damage dealt.
}

// Agent plays any number of games that learn into one table. It is safe for concurrent use, and
// calls made at about the same time travel together.
//
// A bad call fails alone: at once for a wrong name, and otherwise when the server answers. Endings
// do not wait for that, so if one is refused, the next call or [Agent.Close] returns the error. If
// the server is lost for good, the waiting decisions fail, and so does every later call.
type Agent struct {
	Created     bool   // Whether opening made the table.
	Transitions uint64 // How many the table had learned from when it was opened.

	stream   *stream
	episodes map[uint64]*episode // By game. Guarded by stream.mu, as is lastID.
	lastID   uint64
}

const maxGames = 65_536

// Open creates the table, or joins it if it exists with the same features and actions.
// The context bounds only the opening.
func Open(ctx context.Context, table string, config Config) (*Agent, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	connection, err := connect(config)
	if err != nil {
		return nil, err
	}
	schema := newSchema(column(config.Features, Feature.GetName), config.Actions)
	request := &pb.OpenTableRequest{
		Table:          table,
		Features:       config.Features,
		Actions:        schema.actions,
		Settings:       settings,
		RegisterClient: true,
		MustExist:      config.Evaluate,
	}
	opened, refused := connection.openTable(ctx, request)
	if refused != nil {
		_ = connection.Close()
		return nil, cmp.Or[error](ctx.Err(), refused)
	}
	request.MustExist = true
	run := &pb.Run{Id: rand.Uint64(), Game: cmp.Or(config.Label, table)}
	stream := &stream{
		connection: connection,
		schema:     schema,
		table:      request,
		header:     &pb.PlayRequest{Table: table, Evaluate: config.Evaluate, Seed: config.Seed, Run: run, RefuseInReply: true},
		clientID:   opened.ClientId,
	}
	stream.start()
	return &Agent{opened.Created, opened.Transitions, stream, map[uint64]*episode{}, 0}, nil
}

// Act reports what the game sees and what it earned, and waits for its next action. If the context
// ends first, the step still counts: abandon the game, or use [Agent.Ask] and wait again.
func (a *Agent) Act(ctx context.Context, step Step) (string, error) {
	decision, err := a.Ask(step)
	if err != nil {
		return "", err
	}
	return decision.Wait(ctx)
}

// Ask is [Agent.Act] without the wait, for a frame that must not block.
func (a *Agent) Ask(step Step) (*Decision, error) {
	if len(step.Figures) > 0 {
		return nil, badRequest("figures describe a whole episode. Give them to End or Truncate")
	}
	return a.send(step, running)
}

// End says that the episode ended by the game's own rules, so nothing follows this reward. It reads
// only the step's Game, Reward and Figures, and does not wait.
func (a *Agent) End(step Step) error {
	_, err := a.send(step, terminated)
	return err
}

// Truncate says that the episode was cut short, by a time limit say, so its last state keeps its
// value. It does not wait.
func (a *Agent) Truncate(step Step) error {
	_, err := a.send(step, truncated)
	return err
}

// Abandon says that the game broke, so nothing is learned from its last action. It does not wait.
func (a *Agent) Abandon(game uint64) error {
	_, err := a.send(Step{Game: game}, abandoned)
	return err
}

// Unseen counts, in an evaluation, the actions chosen in a state unlike any learned from.
func (a *Agent) Unseen() int {
	a.stream.mu.Lock()
	defer a.stream.mu.Unlock()
	return a.stream.unseen
}

// Close delivers every call made so far, and abandons the episodes that are still running.
// If it returns nil, all those calls are stored.
func (a *Agent) Close() error { return a.stream.close() }

func (a *Agent) send(step Step, kind ending) (_ *Decision, err error) {
	e := &entry{reward: step.Reward, ending: kind, figures: maps.Clone(step.Figures)}
	if kind == terminated || kind == abandoned {
		e.seen.features = make([]float64, len(a.stream.schema.features)) // Not read, but it holds a place.
	} else if e.seen, err = a.stream.schema.see(step); err != nil {
		return nil, err
	}

	a.stream.mu.Lock()
	defer a.stream.mu.Unlock()
	if err = a.stream.ready(); err != nil {
		return nil, err
	}
	// A lone game's calls each get a request, so that timing cannot change a seeded run.
	apart := len(a.episodes) == 0
	switch e.episode = a.episodes[step.Game]; {
	case e.episode == nil && kind == abandoned:
		return nil, nil
	case e.episode == nil && len(a.episodes) >= maxGames:
		return nil, pastLimit("65,536 games are in mid-episode. End or abandon those that are over")
	case e.episode == nil:
		a.lastID++
		e.episode = &episode{id: a.lastID}
		a.episodes[step.Game] = e.episode
	case e.episode.waitingIn != nil && kind == running:
		return nil, outOfTurn("game %d is still waiting for its last action. Wait for it, or use another id", step.Game)
	}
	if kind != running {
		delete(a.episodes, step.Game)
	}
	a.stream.submit(e, apart)
	return &e.Decision, nil
}

func (c Config) settings() (*Settings, error) {
	settings := proto.CloneOf(cmp.Or(c.Settings, &Settings{}))
	settings.Seed = cmp.Or(settings.Seed, c.Seed)
	if c.Learner == "" {
		return settings, nil
	}
	var learners []string
	for algorithm := pb.Algorithm(1); int(algorithm) < len(pb.Algorithm_name); algorithm++ {
		name := strings.TrimPrefix(algorithm.String(), "ALGORITHM_")
		if name = strings.ReplaceAll(strings.ToLower(name), "_", "-"); name == c.Learner {
			settings.Algorithm = algorithm
			return settings, nil
		}
		learners = append(learners, name)
	}
	return nil, badRequest("learner %q is not one of %s", c.Learner, strings.Join(learners, ", "))
}
