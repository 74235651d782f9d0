#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Qport.Local;

namespace Qport
{
    /// <summary>Plays a file from <c>qport export</c>, with no server. Use it from one thread.</summary>
    public sealed class Policy
    {
        const int NetworkVersion = 2, NewestVersion = 2;

        readonly Schema schema;
        readonly IModel model;
        readonly bool softmax;
        readonly Random random;

        /// <param name="json">The text of the file.</param>
        /// <param name="seed">Makes the breaking of ties, and the draws of a random policy, repeatable.</param>
        public Policy(string json, int? seed = null)
        {
            random = seed == null ? new Random() : new Random(seed.Value);
            try
            {
                var file = Json.Parse(json);
                if (file["format"].Text != "qport-policy" && file["format"].Text != "qport-table")
                    throw new FormatException("it has another format");
                double version = file["version"].Number;
                if (version < 1 || version > NewestVersion)
                    throw new QportException(
                        $"The policy has version {version}, but this client reads up to version {NewestVersion}. "
                        + "Update the qport package.");
                schema = new Schema(
                    file["features"].Items.Select(FeatureOf), file["actions"].Items.Select(action => action.Text));
                if (schema.Actions.Length == 0) throw new FormatException("it has no actions");
                softmax = file.Has("softmax") && file["softmax"].Flag;
                model = version == NetworkVersion ? new Network(file["network"], schema) : (IModel)new Table(file, schema);
            }
            catch (FormatException error)
            {
                throw new QportException(
                    $"The policy is not a whole JSON file from `qport export`: {error.Message}. Export it again.");
            }
        }

        public IReadOnlyList<string> Actions => schema.Actions;

        /// <summary>Returns a best legal action, or where the learned policy is random, a draw from it.</summary>
        public string Act(Observation observation, IEnumerable<string>? legal = null)
        {
            double[] chances = Probabilities(observation, legal);
            double draw = random.NextDouble();
            int chosen = 0;
            for (int action = 0; action < chances.Length && draw >= 0; action++)
            {
                if (chances[action] > 0) chosen = action;
                draw -= chances[action];
            }
            return schema.Actions[chosen];
        }

        /// <summary>Returns the chance that <see cref="Act"/> gives each action.</summary>
        public double[] Probabilities(Observation observation, IEnumerable<string>? legal = null)
        {
            var seen = See(observation, legal);
            double[] weights = model.Values(seen);
            for (int action = 0; action < weights.Length; action++)
            {
                if (seen.Legal != null && !seen.Legal[action]) weights[action] = double.NegativeInfinity;
            }
            double best = weights.Max();
            for (int action = 0; action < weights.Length; action++)
                weights[action] = softmax ? Math.Exp(weights[action] - best) : weights[action] == best ? 1 : 0;
            double total = weights.Sum();
            for (int action = 0; action < weights.Length; action++) weights[action] /= total;
            return weights;
        }

        /// <summary>Returns how the table rated each action.</summary>
        public double[] Values(Observation observation) => model.Values(See(observation, null));

        static Feature FeatureOf(Json feature)
        {
            string name = feature["name"].Text;
            if (feature.Has("bins")) return Feature.Binned(name, feature["bins"]["edges"].Numbers);
            return feature.Has("count") ? Feature.Counted(name, (uint)feature["count"].Number) : Feature.Real(name);
        }

        /// <summary>With no server to check the observation, these are its rules.</summary>
        Seen See(Observation observation, IEnumerable<string>? legal)
        {
            var seen = schema.See(observation, legal);
            if (seen.Legal != null && Array.IndexOf(seen.Legal, true) < 0)
                throw new QportException("No action is legal. Allow one.", "REASON_NO_LEGAL_ACTION");
            for (int place = 0; place < seen.Values.Length; place++)
            {
                var feature = schema.Features[place];
                double value = seen.Values[place];
                bool fits = feature.Count == null
                    ? double.IsFinite(value)
                    : value == Math.Floor(value) && value >= 0 && value < feature.Count;
                if (fits) continue;
                string rule = feature.Count == null ? "a finite number" : $"a whole number from 0 to {feature.Count - 1}";
                throw Schema.BadObservation(
                    FormattableString.Invariant($"Feature \"{feature.Name}\" is {value}, but it must be {rule}."));
            }
            return seen;
        }
    }
}
