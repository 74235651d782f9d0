#nullable enable
using System;
using System.Collections.Generic;

namespace Qport
{
    /// <summary>What a <see cref="Client"/> asks of its table, and where it finds the server.</summary>
    public sealed class Options
    {
        /// <summary>Leave these empty to name each state with a key.</summary>
        public List<Feature> Features { get; set; } = new List<Feature>();

        public List<string> Actions { get; set; } = new List<string>();

        /// <summary>Such as "planner". Empty leaves the choice to the server, or to the table if it exists.</summary>
        public string Learner { get; set; } = "";

        public double? LearningRate { get; set; }
        public double? Discount { get; set; }
        public double? Epsilon { get; set; }
        public double? TraceDecay { get; set; }
        public uint? PlanningSteps { get; set; }
        public (double End, ulong Steps)? LearningRateSchedule { get; set; }
        public (double End, ulong Steps)? EpsilonSchedule { get; set; }

        /// <summary>Follow the learned policy without exploring, and learn nothing. The table must exist.</summary>
        public bool Evaluate { get; set; }

        /// <summary>Makes the random choices repeatable, and seeds a new table.</summary>
        public ulong? Seed { get; set; }

        /// <summary>Labels the episodes in charts. Defaults to the table's name.</summary>
        public string? Label { get; set; }

        /// <summary>Defaults to QPORT_SERVER, then ws://127.0.0.1:8052/v1.</summary>
        public string? Server { get; set; }

        /// <summary>Defaults to QPORT_TOKEN.</summary>
        public string? Token { get; set; }

        /// <summary>The path of the PEM certificate to trust, which turns TLS on. Defaults to QPORT_CA.</summary>
        public string? Ca { get; set; }

        /// <summary>How long the server may owe an answer. By default there is no limit.</summary>
        public TimeSpan Patience { get; set; } = TimeSpan.MaxValue;

        internal Options Copy() => (Options)MemberwiseClone();
    }
}
