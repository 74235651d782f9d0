package qport;

import java.util.Arrays;
import java.util.List;

/** The neural network of an exported policy. docs/export.md gives the formulas. */
record Network(List<Input> inputs, List<Layer> layers, double[] support, double unit) {
  record Input(int feature, Integer minus, Double equals, double offset, double scale) {
    double read(double[] features) {
      if (equals != null) {
        return features[feature] == equals ? 1 : 0;
      }
      double difference = features[feature] - (minus == null ? 0 : features[minus]);
      double scaled = Math.max(-1e30, Math.min((difference - offset) * scale, 1e30));
      return scaled / (1 + Math.abs(scaled));
    }
  }

  /** The weights are inputs x outputs. */
  record Layer(double[][] weights, double[] biases) {
    double[] apply(double[] signal) {
      double[] sums = biases.clone();
      for (int from = 0; from < signal.length; from++) {
        if (signal[from] != 0) {
          for (int to = 0; to < sums.length; to++) {
            sums[to] += signal[from] * weights[from][to];
          }
        }
      }
      return sums;
    }
  }

  /** Takes the raw number of each feature, and returns a value for each action. */
  double[] values(double[] features) {
    double[] signal = inputs.stream().mapToDouble(input -> input.read(features)).toArray();
    for (int depth = 0; depth < layers.size(); depth++) {
      signal = layers.get(depth).apply(depth == 0 ? signal : activated(signal));
    }
    int width = 1 + support.length;
    double[] values = new double[signal.length / width];
    for (int action = 0; action < values.length; action++) {
      values[action] = value(Arrays.copyOfRange(signal, action * width, (action + 1) * width));
    }
    return values;
  }

  private double value(double[] outputs) {
    double highest = Arrays.stream(outputs, 1, outputs.length).max().orElseThrow();
    double total = 0;
    double weighted = 0;
    for (int k = 0; k < support.length; k++) {
      double odds = Math.exp(outputs[1 + k] - highest);
      total += odds;
      weighted += odds * support[k];
    }
    return unit * (outputs[0] + weighted / total);
  }

  private static double[] activated(double[] sums) {
    double norm = Math.sqrt(Arrays.stream(sums).map(z -> z * z).sum() / sums.length + 1e-5);
    return Arrays.stream(sums).map(z -> Math.max(z, 0) / norm).toArray();
  }
}
