package qport

import (
	"math"
	"slices"
)

// network is the neural network of an exported policy. docs/export.md gives the formulas.
type network struct {
	Inputs []networkInput
	Layers []struct {
		Weights [][]float64 // inputs x outputs
		Biases  []float64
	}
	Support []float64
	Unit    float64
}

type networkInput struct {
	Feature       int
	Minus         *int
	Equals        *float64
	Offset, Scale float64
}

func (input networkInput) read(features []float64) float64 {
	x := features[input.Feature]
	switch {
	case input.Equals != nil && x == *input.Equals:
		return 1
	case input.Equals != nil:
		return 0
	case input.Minus != nil:
		x -= features[*input.Minus]
	}
	scaled := max(-1e30, min((x-input.Offset)*input.Scale, 1e30))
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
