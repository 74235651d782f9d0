#nullable enable
using System.Collections.Generic;

namespace Qport
{
    /// <summary>One named number of an observation, and how it becomes part of a state.</summary>
    public sealed class Feature
    {
        readonly double[]? edges;

        Feature(string name, uint? count, double[]? edges)
        {
            Name = name;
            Count = count;
            this.edges = edges;
        }

        public string Name { get; }
        public uint? Count { get; }
        public IReadOnlyList<double>? Edges => edges;

        /// <summary>Any finite number, learned from as it is.</summary>
        public static Feature Real(string name) => new Feature(name, null, null);

        /// <summary>A whole number from 0 to count - 1.</summary>
        public static Feature Counted(string name, uint count) => new Feature(name, count, null);

        /// <summary>Any finite number, cut at ascending edges. A value on an edge belongs to the bin above it.</summary>
        public static Feature Binned(string name, params double[] edges) =>
            new Feature(name, null, (double[])edges.Clone());

        internal long BinOf(double value)
        {
            if (edges == null) return (long)value;
            int place = System.Array.BinarySearch(edges, value);
            return place >= 0 ? place + 1 : ~place;
        }
    }
}
