#nullable enable
using System;
using System.Linq;

namespace Qport.Local
{
    /// <summary>The values that an exported network gives, as docs/export.md describes.</summary>
    sealed class Network : IModel
    {
        const double NormFloor = 1e-5;
        const double LargestInput = 1e30;

        readonly Input[] inputs;
        readonly Layer[] layers;
        readonly double[] support;
        readonly double unit;
        readonly double[] read;
        readonly int actions;

        public Network(Json network, Schema schema)
        {
            inputs = network["inputs"].Items.Select(input => new Input(input, schema.Features.Length)).ToArray();
            read = new double[inputs.Length];
            int width = inputs.Length;
            layers = network["layers"].Items.Select(layer => new Layer(layer, ref width)).ToArray();
            support = Floats(network["support"]);
            unit = network["unit"].Number;
            if (unit <= 0) throw new FormatException("its unit must be above 0");
            actions = schema.Actions.Length;
            if (layers.Length == 0 || width != actions * (1 + support.Length))
                throw new FormatException("its last layer does not fit its actions");
        }

        public double[] Values(Seen seen)
        {
            for (int place = 0; place < inputs.Length; place++) read[place] = inputs[place].Of(seen.Values);
            double[] outputs = layers[0].Apply(read);
            for (int place = 1; place < layers.Length; place++) outputs = layers[place].Apply(Activate(outputs));
            var values = new double[actions];
            for (int action = 0; action < actions; action++)
            {
                int start = action * (1 + support.Length);
                values[action] = unit * (outputs[start] + MeanSurprise(outputs, start + 1));
            }
            return values;
        }

        static double[] Floats(Json list)
        {
            double[] numbers = list.Numbers;
            if (numbers.Length > 0 && numbers.All(number => float.IsFinite((float)number))) return numbers;
            throw new FormatException("a list of its network is empty, or has a number that is too large");
        }

        /// <summary>RMS normalisation, then ReLU, in place.</summary>
        static double[] Activate(double[] sums)
        {
            double squares = 0;
            foreach (double sum in sums) squares += sum * sum;
            double scale = 1 / Math.Sqrt(squares / sums.Length + NormFloor);
            for (int place = 0; place < sums.Length; place++) sums[place] = sums[place] > 0 ? sums[place] * scale : 0;
            return sums;
        }

        double MeanSurprise(double[] outputs, int start)
        {
            double highest = double.NegativeInfinity, total = 0, weighted = 0;
            for (int place = 0; place < support.Length; place++) highest = Math.Max(highest, outputs[start + place]);
            for (int place = 0; place < support.Length; place++)
            {
                double odds = Math.Exp(outputs[start + place] - highest);
                total += odds;
                weighted += odds * support[place];
            }
            return weighted / total;
        }

        /// <summary>One number of the first layer: a test of a counted feature, or a feature or a difference, scaled.</summary>
        sealed class Input
        {
            readonly int feature;
            readonly int? minus;
            readonly double? equals;
            readonly double offset, scale;

            public Input(Json input, int features)
            {
                int Position(Json number) =>
                    number.Number >= 0 && number.Number < features
                        ? (int)number.Number
                        : throw new FormatException("an input names no feature");

                feature = Position(input["feature"]);
                if (input.Has("minus")) minus = Position(input["minus"]);
                if (input.Has("equals")) equals = input["equals"].Number;
                else (offset, scale) = (input["offset"].Number, input["scale"].Number);
            }

            public double Of(double[] values)
            {
                if (equals != null) return values[feature] == equals ? 1 : 0;
                double value = values[feature] - (minus == null ? 0 : values[minus.Value]);
                value = Math.Clamp((value - offset) * scale, -LargestInput, LargestInput);
                return value / (1 + Math.Abs(value));
            }
        }

        sealed class Layer
        {
            /// <summary>inputs x outputs.</summary>
            readonly double[][] weights;
            readonly double[] biases;
            readonly double[] sums;

            /// <param name="width">The width of the layer before, and then this one's.</param>
            public Layer(Json layer, ref int width)
            {
                weights = layer["weights"].Items.Select(Floats).ToArray();
                biases = Floats(layer["biases"]);
                sums = new double[biases.Length];
                if (weights.Length != width || weights.Any(row => row.Length != biases.Length))
                    throw new FormatException("its layers do not fit together");
                width = biases.Length;
            }

            /// <summary>Returns an array that the next call overwrites.</summary>
            public double[] Apply(double[] inputs)
            {
                double[] outputs = sums;
                biases.CopyTo(outputs, 0);
                for (int place = 0; place < inputs.Length; place++)
                {
                    double input = inputs[place];
                    if (input == 0) continue;
                    double[] row = weights[place];
                    for (int output = 0; output < outputs.Length; output++) outputs[output] += input * row[output];
                }
                return outputs;
            }
        }
    }
}
