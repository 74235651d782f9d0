package qport

import (
	"slices"
	"strings"
	"unicode/utf8"

	pb "qport/gen/qport/v1"
)

// Feature is one named number of an observation. Make one with [Real], [Bins] or [Count].
type Feature = *pb.Feature

// Real describes a real number that is learned from as it is.
func Real(name string) Feature {
	return &pb.Feature{Name: name, Kind: &pb.Feature_Real{Real: true}}
}

// Bins describes a real number, cut at ascending edges.
func Bins(name string, edges ...float64) Feature {
	return &pb.Feature{Name: name, Kind: &pb.Feature_Bins_{Bins: &pb.Feature_Bins{Edges: edges}}}
}

// Count describes a whole number from 0 to count - 1.
func Count(name string, count uint32) Feature {
	return &pb.Feature{Name: name, Kind: &pb.Feature_Count{Count: count}}
}

// Values holds numbers by name: features or figures.
type Values map[string]float64

// seen is an observation as it travels.
type seen struct {
	features []float64
	key      string
	legal    []bool // One per action. Nil allows all.
}

// schema turns names into columns. Whether their values are allowed is for the server to say.
type schema struct {
	features    []string
	actions     []string
	actionIndex map[string]int
}

func newSchema(features, actions []string) *schema {
	s := &schema{features, slices.Clone(actions), map[string]int{}}
	for index, name := range actions {
		s.actionIndex[name] = index
	}
	return s
}

func (s *schema) see(step Step) (seen, error) {
	row := seen{features: make([]float64, len(s.features)), key: step.Key}
	if !utf8.ValidString(step.Key) { // It could not be sent.
		return row, invalid(pb.Reason_REASON_BAD_OBSERVATION, "a key must be UTF-8, not %.40q", step.Key)
	}
	for index, name := range s.features {
		var given bool
		if row.features[index], given = step.Features[name]; !given {
			return row, invalid(pb.Reason_REASON_BAD_OBSERVATION, "feature %q is missing from the step", name)
		}
	}
	if step.Legal != nil {
		row.legal = make([]bool, len(s.actions))
	}
	for _, name := range step.Legal {
		index, known := s.actionIndex[name]
		if !known {
			return row, invalid(pb.Reason_REASON_BAD_ACTION, "action %q is not one of %s", name, strings.Join(s.actions, ", "))
		}
		row.legal[index] = true
	}
	return row, nil
}

func (s *schema) columns(rows []*seen) *pb.Observations {
	columns := &pb.Observations{Features: make([]float64, 0, len(rows)*len(s.features))}
	var anything []bool
	if slices.ContainsFunc(rows, func(row *seen) bool { return row.legal != nil }) {
		anything = slices.Repeat([]bool{true}, len(s.actions))
	}
	for _, row := range rows {
		columns.Features = append(columns.Features, row.features...)
		if len(s.features) == 0 {
			columns.Keys = append(columns.Keys, row.key)
		}
		if row.legal == nil {
			columns.Legal = append(columns.Legal, anything...)
		}
		columns.Legal = append(columns.Legal, row.legal...)
	}
	return columns
}
