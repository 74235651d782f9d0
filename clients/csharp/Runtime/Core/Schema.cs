#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Qport
{
    /// <summary>An observation as it travels.</summary>
    sealed class Seen
    {
        public double[] Values = Array.Empty<double>();
        public string Key = "";

        /// <summary>A flag for each action. Null allows all.</summary>
        public bool[]? Legal;
    }

    /// <summary>Turns named observations and actions into the columns that a table takes.</summary>
    sealed class Schema
    {
        public Schema(IEnumerable<Feature> features, IEnumerable<string> actions)
        {
            Features = features.ToArray();
            Actions = actions.ToArray();
            Blank = new Seen { Values = new double[Features.Length] };
        }

        public Feature[] Features { get; }
        public string[] Actions { get; }

        /// <summary>Holds the place of an observation that the server does not read.</summary>
        public Seen Blank { get; }

        public static QportException BadObservation(string message) =>
            new QportException(message, "REASON_BAD_OBSERVATION");

        public Seen See(Observation observation, IEnumerable<string>? legal)
        {
            var values = new double[Features.Length];
            for (int place = 0; place < values.Length; place++)
            {
                if (!observation.TryGet(Features[place].Name, out values[place]))
                    throw BadObservation($"Feature \"{Features[place].Name}\" is missing. Give it every time.");
            }
            if (observation.Count > values.Length)
            {
                var extra = observation.Select(part => part.Key).Except(Features.Select(feature => feature.Name));
                throw BadObservation($"The table has no feature \"{extra.First()}\". Observe the same ones every time.");
            }
            return new Seen { Values = values, Key = observation.Key ?? "", Legal = legal == null ? null : Mask(legal) };
        }

        bool[] Mask(IEnumerable<string> legal)
        {
            var mask = new bool[Actions.Length];
            foreach (string name in legal)
            {
                int index = Array.IndexOf(Actions, name);
                if (index < 0)
                    throw new QportException(
                        $"Action \"{name}\" is not one of {string.Join(", ", Actions)}.", "REASON_BAD_ACTION");
                mask[index] = true;
            }
            return mask;
        }
    }
}
