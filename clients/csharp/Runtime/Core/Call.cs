#nullable enable
using System.Collections.Generic;
using Qport.Remote;

namespace Qport
{
    /// <summary>One call of a game, and in time its answer.</summary>
    public sealed class Call
    {
        internal Call(Episode episode, Seen seen)
        {
            Episode = episode;
            Seen = seen;
        }

        /// <summary>Whether it has been answered or refused.</summary>
        public bool Done { get; internal set; }

        public QportException? Error { get; internal set; }

        /// <summary>The action to take. It throws if the call was refused, or has no answer yet.</summary>
        public string Action =>
            Answer ?? throw Error
                ?? QportException.WithCode("FAILED_PRECONDITION", "This call has no answer yet. Call Wait on the client first.");

        internal string? Answer { get; set; }
        internal Episode Episode { get; }
        internal Seen Seen { get; }
        internal double Reward { get; set; }
        internal Ending Ending { get; set; }

        /// <summary>Null for a call whose figures the server does not read.</summary>
        internal SortedDictionary<string, double>? Figures { get; set; }
    }
}
