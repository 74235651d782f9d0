#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Qport.Local
{
    /// <summary>What rates the actions of an exported policy.</summary>
    interface IModel
    {
        /// <summary>Returns a new array, with a value for each action.</summary>
        double[] Values(Seen seen);
    }

    /// <summary>The values of an exported table's states.</summary>
    sealed class Table : IModel
    {
        readonly Schema schema;

        /// <summary>By a state's key, or by its bins joined with commas.</summary>
        readonly Dictionary<string, double[]> rows = new Dictionary<string, double[]>();

        public Table(Json file, Schema schema)
        {
            this.schema = schema;
            foreach (var row in file["states"].Items)
            {
                double[] values = row["values"].Numbers;
                if (values.Length != schema.Actions.Length) throw new FormatException("a state lacks a value for each action");
                if (!Keyed && row["state"].Items.Count != schema.Features.Length)
                    throw new FormatException("a state lacks a bin for each feature");
                rows[Keyed ? row["state"].Text : string.Join(",", row["state"].Numbers.Select(bin => (long)bin))] = values;
            }
        }

        bool Keyed => schema.Features.Length == 0;

        public double[] Values(Seen seen)
        {
            string state = Keyed
                ? seen.Key
                : string.Join(",", schema.Features.Select((feature, place) => feature.BinOf(seen.Values[place])));
            return rows.TryGetValue(state, out var values) ? (double[])values.Clone() : new double[schema.Actions.Length];
        }
    }
}
