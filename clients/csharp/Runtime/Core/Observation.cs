#nullable enable
using System.Collections;
using System.Collections.Generic;
using System.Linq;

namespace Qport
{
    /// <summary>What a game sees: numbers by name, as in <c>new Observation { { "x", 0.5 } }</c>, or a key.</summary>
    public sealed class Observation : IEnumerable<KeyValuePair<string, double>>
    {
        readonly Dictionary<string, double> values = new Dictionary<string, double>();
        readonly List<(string Name, bool IsFlag)> order = new List<(string, bool)>();

        /// <summary>The state's name, for a table that has no features.</summary>
        public string? Key { get; set; }

        public int Count => order.Count;

        public static implicit operator Observation(string key) => new Observation { Key = key };

        public void Add(string name, double value) => Put(name, value, isFlag: false);

        public void Add(string name, bool value) => Put(name, value ? 1 : 0, isFlag: true);

        /// <summary>Adds "name.0", "name.1" and so on.</summary>
        public void Add(string name, IReadOnlyList<float> parts)
        {
            for (int place = 0; place < parts.Count; place++) Add($"{name}.{place}", parts[place]);
        }

        public void Clear()
        {
            values.Clear();
            order.Clear();
            Key = null;
        }

        public IEnumerator<KeyValuePair<string, double>> GetEnumerator() => values.GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        internal bool TryGet(string name, out double value) => values.TryGetValue(name, out value);

        /// <summary>
        /// Returns its features. Those not declared are real, or count 2 for a bool. A declared feature
        /// that it lacks is kept, so that reading reports it.
        /// </summary>
        internal List<Feature> Features(IReadOnlyCollection<Feature> declared) =>
            order
                .Select(part =>
                    declared.FirstOrDefault(feature => feature.Name == part.Name)
                    ?? (part.IsFlag ? Feature.Counted(part.Name, 2) : Feature.Real(part.Name)))
                .Union(declared)
                .ToList();

        void Put(string name, double value, bool isFlag)
        {
            if (!values.TryAdd(name, value))
                throw Schema.BadObservation($"Feature \"{name}\" was added twice. Give each its own name.");
            order.Add((name, isFlag));
        }
    }
}
