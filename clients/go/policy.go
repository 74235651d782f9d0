package qport

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	pb "qport/gen/qport/v1"
)

// Policy plays what `qport export` wrote, with no server. It is safe for concurrent use.
type Policy struct {
	file   policyFile
	schema *schema
	table  map[string][]float64
}

type policyFile struct {
	Version  int
	Features []policyFeature
	Actions  []string
	Softmax  bool
	Network  *network
	States   []struct {
		State  any // A key, or a bin for each feature.
		Values numbers
	}
}

type policyFeature struct {
	Name  string
	Count float64
	Bins  struct{ Edges numbers }
}

// numbers refuses null, which encoding/json would read as 0.
type numbers []float64

func (n *numbers) UnmarshalJSON(data []byte) error {
	if bytes.Contains(data, []byte("null")) {
		return errors.New("null is not a number")
	}
	return json.Unmarshal(data, (*[]float64)(n))
}

// check finds what an edit may have broken, so that playing cannot fail.
func (f *policyFile) check() error {
	switch {
	case len(f.Actions) == 0 || slices.Contains(f.Actions, ""):
		return errors.New("it needs a list of actions")
	case f.Features == nil || slices.ContainsFunc(f.Features, func(one policyFeature) bool { return one.Name == "" }):
		return errors.New("it needs a list of features, each with a name")
	case f.Version == networkVersion && f.Network != nil:
		return f.Network.check(len(f.Features), len(f.Actions))
	case f.Version == networkVersion || f.States == nil:
		return errors.New("it lacks its network or its states")
	}
	for _, row := range f.States {
		_, keyed := row.State.(string)
		bins, _ := row.State.([]any)
		if keyed != (len(f.Features) == 0) || len(bins) != len(f.Features) || len(row.Values) != len(f.Actions) {
			return errors.New("a state does not fit its features and actions")
		}
	}
	return nil
}

const networkVersion, newestPolicy = 2, 2

// LoadPolicy reads the bytes of an export, from os.ReadFile or go:embed.
func LoadPolicy(data []byte) (*Policy, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	// Read apart, since damage elsewhere stops the decoder.
	var head struct {
		Format  string
		Version int
	}
	_ = json.Unmarshal(data, &head)
	switch {
	case head.Format != "qport-policy" && head.Format != "qport-table":
		return nil, badRequest("this is not a policy. Pass the whole of the JSON that `qport export` wrote")
	case head.Version < 1 || head.Version > newestPolicy:
		return nil, badRequest("the policy has version %d. Use a newer qport's client", head.Version)
	}
	var file policyFile
	err := json.Unmarshal(data, &file)
	if err == nil {
		err = file.check()
	}
	if err != nil {
		return nil, badRequest("the policy is damaged. Write it again with `qport export` (%v)", err)
	}
	table := make(map[string][]float64, len(file.States))
	for _, row := range file.States {
		table[fmt.Sprint(row.State)] = row.Values
	}
	file.States = nil
	names := column(file.Features, func(f policyFeature) string { return f.Name })
	return &Policy{file, newSchema(names, file.Actions), table}, nil
}

// Act returns a best legal action, or where the policy is itself random, a draw from it. It reads
// only the step's Features or Key, and Legal.
func (p *Policy) Act(step Step) (string, error) {
	chances, err := p.Probabilities(step)
	if err != nil {
		return "", err
	}
	draw := rand.Float64()
	for action, chance := range chances {
		if draw -= chance; draw < 0 {
			return p.file.Actions[action], nil
		}
	}
	return p.file.Actions[slices.Index(chances, slices.Max(chances))], nil
}

// Probabilities returns the chance that [Policy.Act] gives each action, in the table's order.
func (p *Policy) Probabilities(step Step) ([]float64, error) {
	row, err := p.see(step)
	if err != nil {
		return nil, err
	}
	weights := p.values(row)
	for action, allowed := range row.legal {
		if !allowed {
			weights[action] = math.Inf(-1)
		}
	}
	best, total := slices.Max(weights), 0.0
	for action, value := range weights {
		weights[action] = 0
		if p.file.Softmax || value == best {
			weights[action] = math.Exp(value - best)
		}
		total += weights[action]
	}
	return column(weights, func(weight float64) float64 { return weight / total }), nil
}

// Values returns how the policy rates each action: all zero in a state that a table never saw.
func (p *Policy) Values(step Step) ([]float64, error) {
	row, err := p.see(step)
	if err != nil {
		return nil, err
	}
	return p.values(row), nil
}

// see also checks what the server would.
func (p *Policy) see(step Step) (seen, error) {
	row, err := p.schema.see(step)
	if err != nil {
		return row, err
	}
	const reason = pb.Reason_REASON_BAD_OBSERVATION
	for index, feature := range p.file.Features {
		switch x := row.features[index]; {
		case math.IsNaN(x) || math.IsInf(x, 0):
			return row, invalid(reason, "feature %q is %v, but it must be a finite number", feature.Name, x)
		case feature.Count > 0 && (x < 0 || x >= feature.Count || x != math.Floor(x)):
			return row, invalid(reason, "feature %q is %v, but it must be a whole number from 0 to %.0f", feature.Name, x, feature.Count-1)
		}
	}
	if len(row.features) == 0 && row.key == "" {
		return row, invalid(reason, "this policy has no features, so the step needs a Key")
	}
	if row.legal != nil && !slices.Contains(row.legal, true) {
		return row, invalid(pb.Reason_REASON_NO_LEGAL_ACTION, "no action is legal. Allow one")
	}
	return row, nil
}

// values returns a new slice, which the caller may change.
func (p *Policy) values(row seen) []float64 {
	if p.file.Version == networkVersion {
		return p.file.Network.values(row.features)
	}
	state, bins := row.key, make([]float64, len(row.features))
	for index, x := range row.features {
		bins[index] = math.Abs(x) // Names -0 as 0.
		if edges := p.file.Features[index].Bins.Edges; edges != nil {
			bins[index] = float64(sort.Search(len(edges), func(edge int) bool { return x < edges[edge] }))
		}
	}
	if len(bins) > 0 {
		state = fmt.Sprint(bins)
	}
	values := make([]float64, len(p.file.Actions))
	copy(values, p.table[state])
	return values
}
