package qport;

import static qport.QportException.badRequest;

import java.util.Arrays;
import java.util.List;

/** The neural network of an exported policy. docs/export.md gives the formulas. */
record Network(List<Input> inputs, List<Layer> layers, double[] support, double unit) {
  record Input(Integer feature, Integer minus, Double equals, Double offset, Double scale) {
    boolean fits(int features) {
      return (feature != null && feature >= 0 && feature < features)
          && (minus == null || (minus >= 0 && minus < features))
          && (equals != null || (offset != null && scale != null));
    }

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
    boolean fits(int width) {
      return fit32Bits(biases)
          && (weights != null && weights.length == width)
          && Arrays.stream(weights).allMatch(row -> fit32Bits(row) && row.length == biases.length);
    }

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

  static void require(boolean holds, String part) {
    if (!holds) {
      throw badRequest("the policy is damaged at \"%s\". Run `qport export` again.", part);
    }
  }

  private static boolean fit32Bits(double[] numbers) {
    return (numbers != null && numbers.length > 0)
        && Arrays.stream(numbers).allMatch(x -> Float.isFinite((float) x));
  }

  void check(int features, int actions) {
    require(inputs != null, "inputs");
    inputs.forEach(input -> require(input != null && input.fits(features), "inputs"));
    require(layers != null && !layers.isEmpty(), "layers");
    int width = inputs.size();
    for (Layer layer : layers) {
      require(layer != null && layer.fits(width), "layers");
      width = layer.biases.length;
    }
    require(fit32Bits(support), "support");
    require(width == actions * (1 + support.length), "actions");
    require(unit > 0, "unit");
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
