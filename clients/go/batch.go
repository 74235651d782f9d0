package qport

import (
	"maps"
	"slices"
	"time"

	pb "qport/gen/qport/v1"
)

// episode is one episode of one game. Each has its own id, so that an ending and a new start
// can share a request.
type episode struct {
	id        uint64
	waitingIn *batch // Holds its latest call, until that is answered.

	// How it stood after the last step that the server took.
	started bool
	seen    seen
	action  uint32
	score   float64
	steps   uint64
}

type ending uint8

const (
	running ending = iota
	terminated
	truncated
	abandoned
)

// entry is one call of a game.
type entry struct {
	Decision
	episode *episode
	seen    seen
	reward  float64
	ending  ending
	figures Values
}

// With the most features and actions that a table may have, this stays under the message limit.
const maxEntries = 4096

// batch holds the entries of one request.
type batch struct {
	sequence    uint64
	entries     []*entry
	done        chan struct{}
	sentAt      time.Time
	inDoubt     bool // It was on a stream that broke, so the server may have learned it.
	hasEnding   bool
	figureNames []string
}

// add takes an entry if it fits: an episode appears once, and all endings name the same figures.
func (b *batch) add(e *entry) bool {
	if len(b.entries) == maxEntries || e.episode.waitingIn == b {
		return false
	}
	if e.ending == terminated || e.ending == truncated {
		names := slices.Sorted(maps.Keys(e.figures))
		if b.hasEnding && !slices.Equal(names, b.figureNames) {
			return false
		}
		b.hasEnding, b.figureNames = true, names
	}
	b.entries = append(b.entries, e)
	e.episode.waitingIn, e.done = b, b.done
	return true
}

func (b *batch) request(s *schema, clientID uint64) *pb.PlayRequest {
	flags := func(kind ending) []bool {
		if !slices.ContainsFunc(b.entries, func(e *entry) bool { return e.ending == kind }) {
			return nil
		}
		return column(b.entries, func(e *entry) bool { return e.ending == kind })
	}
	observed := s.columns(column(b.entries, func(e *entry) *seen { return &e.seen }))
	request := &pb.PlayRequest{
		Stamp:      &pb.Stamp{ClientId: clientID, Sequence: b.sequence},
		Features:   observed.Features,
		Keys:       observed.Keys,
		Legal:      observed.Legal,
		GameIds:    column(b.entries, func(e *entry) uint64 { return e.episode.id }),
		Rewards:    column(b.entries, func(e *entry) float64 { return e.reward }),
		Terminated: flags(terminated),
		Truncated:  flags(truncated),
		Abandoned:  flags(abandoned),
	}
	for _, name := range b.figureNames {
		values := column(b.entries, func(e *entry) float64 { return e.figures[name] })
		request.Figures = append(request.Figures, &pb.Figure{Name: name, Values: values})
	}
	return request
}

// runningGames describes unfinished episodes to a new stream.
func runningGames(episodes []*episode, s *schema) *pb.RunningGames {
	return &pb.RunningGames{
		GameIds:      column(episodes, func(e *episode) uint64 { return e.id }),
		Observations: s.columns(column(episodes, func(e *episode) *seen { return &e.seen })),
		Actions:      column(episodes, func(e *episode) uint32 { return e.action }),
		Scores:       column(episodes, func(e *episode) float64 { return e.score }),
		Steps:        column(episodes, func(e *episode) uint64 { return e.steps }),
	}
}

func column[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for index, row := range rows {
		values[index] = value(row)
	}
	return values
}
