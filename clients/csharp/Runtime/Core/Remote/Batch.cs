#nullable enable
using System.Collections.Generic;
using System.Linq;
using static Qport.Remote.Contract;

namespace Qport.Remote
{
    /// <summary>Each ending is the number of its column in a PlayRequest.</summary>
    enum Ending
    {
        None = 0,
        Terminated = PlayRequest.Terminated,
        Truncated = PlayRequest.Truncated,
        Abandoned = PlayRequest.Abandoned,
    }

    /// <summary>One episode of one game. Each has its own id, so an ending and a new start share a request.</summary>
    sealed class Episode
    {
        public readonly ulong Id;

        /// <summary>The batch that holds its latest call, until that is answered.</summary>
        public Batch? WaitingIn;

        // How it stood after its last reply.
        public Seen? Seen;
        public int Action;
        public double Score;
        public ulong Steps;

        public Episode(ulong id) => Id = id;
    }

    /// <summary>The calls of one request.</summary>
    sealed class Batch
    {
        // With the most features and actions that a table may have, this stays under the message limit.
        const int MaxCalls = 4096;

        readonly ulong sequence;
        ICollection<string>? figureNames;

        public Batch(ulong sequence) => this.sequence = sequence;

        public List<Call> Calls { get; } = new List<Call>();

        /// <summary>It was on a connection that broke, so the server may have learned it.</summary>
        public bool InDoubt { get; set; }

        /// <summary>Describes unfinished episodes to a new stream.</summary>
        public static MessageWriter Resume(IReadOnlyCollection<Episode> episodes, Schema schema)
        {
            var fields = (Observations.Features, Observations.Keys, Observations.Legal);
            var seen = AddObservations(new MessageWriter(), fields, episodes.Select(episode => episode.Seen!).ToList(), schema);
            return new MessageWriter()
                .Message(RunningGames.Observations, seen)
                .Packed(RunningGames.GameIds, episodes, (column, episode) => column.Write(episode.Id))
                .Packed(RunningGames.Actions, episodes, (column, episode) => column.Write(episode.Action))
                .Packed(RunningGames.Scores, episodes, (column, episode) => column.Write(episode.Score))
                .Packed(RunningGames.Steps, episodes, (column, episode) => column.Write(episode.Steps));
        }

        /// <summary>Adds a call if it fits: an episode appears once, and all endings name the same figures.</summary>
        public bool Add(Call call)
        {
            if (Calls.Count == MaxCalls || call.Episode.WaitingIn == this) return false;
            if (call.Figures != null)
            {
                figureNames ??= call.Figures.Keys;
                if (!figureNames.SequenceEqual(call.Figures.Keys)) return false;
            }
            Calls.Add(call);
            call.Episode.WaitingIn = this;
            return true;
        }

        public MessageWriter Request(Schema schema, ulong clientId)
        {
            var stamp = new MessageWriter().Fixed64(Stamp.ClientId, clientId).Number(Stamp.Sequence, sequence);
            var request = new MessageWriter()
                .Message(PlayRequest.Stamp, stamp)
                .Packed(PlayRequest.GameIds, Calls, (column, call) => column.Write(call.Episode.Id))
                .Packed(PlayRequest.Rewards, Calls, (column, call) => column.Write(call.Reward));
            foreach (var ending in Calls.Select(call => call.Ending).Where(ending => ending != Ending.None).Distinct())
                request.Packed((int)ending, Calls, (column, call) => column.Write(call.Ending == ending));
            foreach (string name in figureNames ?? Enumerable.Empty<string>())
            {
                var figure = new MessageWriter()
                    .Text(Figure.Name, name)
                    .Packed(Figure.Values, Calls, (column, call) => column.Write(call.Figures?[name] ?? 0));
                request.Message(PlayRequest.Figures, figure);
            }
            var fields = (PlayRequest.Features, PlayRequest.Keys, PlayRequest.Legal);
            return AddObservations(request, fields, Calls.ConvertAll(call => call.Seen), schema);
        }

        static MessageWriter AddObservations(
            MessageWriter message, (int Features, int Keys, int Legal) fields, List<Seen> rows, Schema schema)
        {
            if (schema.Features.Length > 0)
                message.Packed(fields.Features, rows.SelectMany(row => row.Values), (column, value) => column.Write(value));
            else
                rows.ForEach(row => message.Text(fields.Keys, row.Key));
            if (rows.TrueForAll(row => row.Legal == null)) return message;
            var anything = Enumerable.Repeat(true, schema.Actions.Length);
            return message.Packed(
                fields.Legal, rows.SelectMany(row => row.Legal ?? anything), (column, flag) => column.Write(flag));
        }
    }
}
