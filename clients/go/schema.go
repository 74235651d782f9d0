package qport

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	pb "qport/gen/qport/v1"
)

// Feature is one named number of an observation. Make one with [Count] or [Bins].
type Feature = *pb.Feature

// Count describes a whole number from 0 to count - 1.
func Count(name string, count uint32) Feature {
	return &pb.Feature{Name: name, Kind: &pb.Feature_Count{Count: count}}
}

// Bins describes a real number, cut at ascending edges.
func Bins(name string, edges ...float64) Feature {
	return &pb.Feature{Name: name, Kind: &pb.Feature_Bins_{Bins: &pb.Feature_Bins{Edges: edges}}}
}

// Values holds numbers by name: features or figures.
type Values map[string]float64

// seen is an observation as it travels.
type seen struct {
	features []float64
	key      string
	legal    []bool // One per action. Nil allows all.
}

// schema turns names into columns. The server checks all this too, but a request that it refuses
// ends the stream for every game, while a mistake caught here costs only the call that made it.
type schema struct {
	features    []Feature
	actions     []string
	actionIndex map[string]int
	anything    []bool // Allows every action.
	blank       seen   // Holds the place of an observation that the server does not read.
}

const maxKeyBytes = 1024

func newSchema(features []Feature, actions []string) *schema {
	s := &schema{
		features:    slices.Clone(features),
		actions:     slices.Clone(actions),
		actionIndex: map[string]int{},
		anything:    slices.Repeat([]bool{true}, len(actions)),
		blank:       seen{features: make([]float64, len(features))},
	}
	for index, name := range actions {
		s.actionIndex[name] = index
	}
	return s
}

func (s *schema) see(step Step) (observation seen, err error) {
	if len(s.features) > 0 {
		observation.features, err = s.values(step.Features)
	} else {
		observation.key, err = step.Key, checkKey(step.Key)
	}
	if err == nil && step.Legal != nil {
		observation.legal, err = s.mask(step.Legal)
	}
	return observation, err
}

func (s *schema) values(given Values) ([]float64, error) {
	values := make([]float64, len(s.features))
	for index, feature := range s.features {
		value, ok := given[feature.Name]
		switch count := feature.GetCount(); {
		case !ok:
			return nil, invalid("feature %q is missing from the step", feature.Name)
		case count > 0 && !(value >= 0 && value < float64(count) && value == math.Floor(value)):
			return nil, invalid("feature %q must be a whole number from 0 to %d, not %v", feature.Name, count-1, value)
		case math.IsNaN(value) || math.IsInf(value, 0):
			return nil, invalid("feature %q must be a finite number, not %v", feature.Name, value)
		}
		values[index] = value
	}
	return values, nil
}

func (s *schema) mask(legal []string) ([]bool, error) {
	if len(legal) == 0 {
		return nil, invalid("no action is legal. Allow one, or end the episode")
	}
	mask := make([]bool, len(s.actions))
	for _, name := range legal {
		index, ok := s.actionIndex[name]
		if !ok {
			return nil, invalid("action %q is not one of %s", name, strings.Join(s.actions, ", "))
		}
		mask[index] = true
	}
	return mask, nil
}

func checkKey(key string) error {
	if key == "" || len(key) > maxKeyBytes || !utf8.ValidString(key) {
		return invalid("a table without features needs a key of 1 to 1,024 bytes of UTF-8, not %.40q", key)
	}
	return nil
}

func checkAmounts(step Step) error {
	const rule = "must be a number from -1e100 to 1e100"
	if !(math.Abs(step.Reward) <= 1e100) {
		return invalid("a reward %s, not %v", rule, step.Reward)
	}
	for name, value := range step.Figures {
		if !(math.Abs(value) <= 1e100) {
			return invalid("figure %q %s, not %v", name, rule, value)
		}
	}
	return nil
}
