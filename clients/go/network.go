package qport

import (
	"errors"
	"math"
	"slices"
)

// network is the neural network of an exported policy. docs/export.md gives the formulas.
type network struct {
	Inputs []networkInput
	Layers []struct {
		Weights []numbers // inputs x outputs
		Biases  numbers
	}
	Support numbers
	Unit    float64
}

// networkInput has nil for what the file leaves out.
type networkInput struct {
	Feature, Minus        *int
	Equals, Offset, Scale *float64
}

func (n *network) check(features, actions int) error {
	known := func(feature *int) bool { return feature != nil && *feature >= 0 && *feature < features }
	for _, input := range n.Inputs {
		scaled := input.Offset != nil && input.Scale != nil
		if !known(input.Feature) || (input.Minus != nil && !known(input.Minus)) || (input.Equals == nil && !scaled) {
			return errors.New("an input lacks its feature, offset or scale")
		}
	}
	width := len(n.Inputs)
	for _, layer := range n.Layers {
		misfit := func(row numbers) bool { return len(row) != len(layer.Biases) || !row.fit32Bits() }
		if len(layer.Weights) != width || misfit(layer.Biases) || slices.ContainsFunc(layer.Weights, misfit) {
			return errors.New("a layer has the wrong shape, or a number that is too large")
		}
		width = len(layer.Biases)
	}
	if len(n.Layers) == 0 || !n.Support.fit32Bits() || width != actions*(1+len(n.Support)) {
		return errors.New("its last layer does not fit its actions and support")
	}
	if n.Unit <= 0 {
		return errors.New("its unit must be above 0")
	}
	return nil
}

// fit32Bits reports whether there are some numbers, and a 32-bit float holds each.
func (n numbers) fit32Bits() bool {
	return len(n) > 0 && max(slices.Max(n), -slices.Min(n)) <= math.MaxFloat32
}

func (input networkInput) read(features []float64) float64 {
	x := features[*input.Feature]
	switch {
	case input.Equals != nil && x == *input.Equals:
		return 1
	case input.Equals != nil:
		return 0
	case input.Minus != nil:
		x -= features[*input.Minus]
	}
	scaled := max(-1e30, min((x-*input.Offset)*(*input.Scale), 1e30))
	return scaled / (1 + math.Abs(scaled))
}

// values takes the raw number of each feature, and returns a value for each action.
func (n *network) values(features []float64) (values []float64) {
	signal := column(n.Inputs, func(input networkInput) float64 { return input.read(features) })
	for depth, layer := range n.Layers {
		if depth > 0 {
			activate(signal)
		}
		sums := slices.Clone(layer.Biases)
		for from, input := range signal {
			if input != 0 {
				for to, weight := range layer.Weights[from] {
					sums[to] += input * weight
				}
			}
		}
		signal = sums
	}
	for outputs := range slices.Chunk(signal, 1+len(n.Support)) {
		highest, total, weighted := slices.Max(outputs[1:]), 0.0, 0.0
		for k, logit := range outputs[1:] {
			odds := math.Exp(logit - highest)
			total, weighted = total+odds, weighted+odds*n.Support[k]
		}
		values = append(values, n.Unit*(outputs[0]+weighted/total))
	}
	return values
}

func activate(sums []float64) {
	squares := 0.0
	for _, z := range sums {
		squares += z * z
	}
	norm := math.Sqrt(squares/float64(len(sums)) + 1e-5)
	for index, z := range sums {
		sums[index] = max(z, 0) / norm
	}
}
