#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using Qport.Remote;

namespace Qport
{
    /// <summary>
    /// Plays any number of games that learn into one table. Use it from one thread.
    /// </summary>
    /// <remarks>
    /// Only <see cref="Act"/>, <see cref="Wait()"/> and <see cref="Close()"/> block. The calls made between two
    /// polls travel together. After a refused step its game stands where it stood. A refused ending abandons
    /// its episode, and the next Wait or Close throws for it, once.
    /// </remarks>
    public sealed class Client : IDisposable
    {
        const int MaxGames = 65_536;
        const int MaxWaiting = 131_072;

        readonly Schema schema;
        readonly PlayStream stream;
        readonly Dictionary<long, Episode> episodes = new Dictionary<long, Episode>();
        ulong lastId;
        bool closed;

        /// <summary>Starts to create the table, or to join it. The server need not be running yet.</summary>
        public Client(string table, Options options)
        {
            schema = new Schema(options.Features, options.Actions);
            stream = new PlayStream(new Opening(table, options, schema), new Address(options), schema, options.Patience);
        }

        /// <summary>Why the client has stopped for good, if it has.</summary>
        public QportException? Failure => stream.Failure;

        public string Url => stream.Url;

        /// <summary>Whether opening made the table. It is known after the first Wait.</summary>
        public bool Created => stream.Opened?.Created ?? false;

        /// <summary>How many transitions the table had learned from when it was opened.</summary>
        public ulong Transitions => stream.Opened?.Transitions ?? 0;

        /// <summary>In an evaluation, how many actions were chosen in a state never learned from.</summary>
        public ulong Unseen => stream.Unseen;

        bool Busy => stream.Opened == null || stream.Waiting > 0;

        /// <summary>Reports what a game sees and what its last action earned, and waits for its next action.</summary>
        public string Act(Observation observation, double reward = 0, IEnumerable<string>? legal = null, long game = 0)
        {
            Wait();
            var call = Ask(observation, reward, legal, game);
            Wait();
            return call.Action;
        }

        /// <summary>As <see cref="Act"/>, without waiting, so that many games can share a message.</summary>
        public Call Ask(Observation observation, double reward = 0, IEnumerable<string>? legal = null, long game = 0)
        {
            var seen = schema.See(observation, legal);
            var episode = EpisodeOf(game, out bool apart);
            if (episode.WaitingIn != null)
                throw QportException.WithCode("FAILED_PRECONDITION", $"Game {game} is still waiting for its last action.");
            return stream.Submit(new Call(episode, seen) { Reward = reward }, apart);
        }

        /// <summary>The episode ended by the game's own rules, so nothing follows this reward.</summary>
        public void End(double reward = 0, IDictionary<string, double>? figures = null, long game = 0) =>
            Finish(game, Ending.Terminated, schema.Blank, reward, figures);

        /// <summary>The episode was cut short, by a time limit say, so its last state keeps its value.</summary>
        public void Truncate(
            Observation observation,
            double reward = 0,
            IEnumerable<string>? legal = null,
            IDictionary<string, double>? figures = null,
            long game = 0) =>
            Finish(game, Ending.Truncated, schema.See(observation, legal), reward, figures);

        /// <summary>The game broke or left, so nothing is learned from its last action.</summary>
        public void Abandon(long game = 0)
        {
            if (episodes.Remove(game, out var episode) && Failure == null) stream.Abandon(episode);
        }

        /// <summary>Sends what is waiting and reads what has come, without blocking.</summary>
        public void Poll()
        {
            if (!closed) stream.Poll(TimeSpan.Zero);
        }

        /// <summary>Waits until every call is done.</summary>
        public void Wait() => Wait(TimeSpan.MaxValue);

        /// <summary>Waits up to the limit until every call is done, and returns whether they are.</summary>
        public bool Wait(TimeSpan limit)
        {
            Drain(limit);
            stream.ThrowUnheard();
            return !Busy;
        }

        /// <summary>Abandons the running episodes and delivers every call, or throws why it could not.</summary>
        public void Close() => Close(TimeSpan.MaxValue);

        public void Close(TimeSpan limit)
        {
            foreach (long game in new List<long>(episodes.Keys)) Abandon(game);
            if (stream.Waiting > 0) Drain(limit);
            closed = true;
            stream.Close();
            stream.ThrowUnheard();
        }

        /// <summary>Closes, but gives up after five seconds, and does not throw an earlier failure again.</summary>
        public void Dispose()
        {
            if (Failure == null) Close(TimeSpan.FromSeconds(5));
        }

        void Drain(TimeSpan limit)
        {
            var clock = Stopwatch.StartNew();
            Poll();
            while (Busy && !closed && Failure == null && clock.Elapsed < limit) stream.Poll(limit - clock.Elapsed);
        }

        void Finish(long game, Ending ending, Seen seen, double reward, IDictionary<string, double>? figures)
        {
            var sorted = new SortedDictionary<string, double>(
                figures ?? new Dictionary<string, double>(), StringComparer.Ordinal);
            var episode = EpisodeOf(game, out bool apart);
            stream.Submit(new Call(episode, seen) { Reward = reward, Ending = ending, Figures = sorted }, apart);
            episodes.Remove(game);
        }

        /// <summary>A lone game's episodes each start a request, as in every other client, so that seeds agree.</summary>
        Episode EpisodeOf(long game, out bool apart)
        {
            if (Failure != null) throw Failure;
            if (closed) throw QportException.WithCode("FAILED_PRECONDITION", "This client is closed. Make a new one.");
            if (stream.Waiting >= MaxWaiting)
                throw PastLimit("131,072 calls are waiting for the server. Wait before making more.");
            apart = episodes.Count == 0;
            if (episodes.TryGetValue(game, out var episode)) return episode;
            if (episodes.Count >= MaxGames)
                throw PastLimit("65,536 games are in mid-episode. End or abandon those that are over.");
            return episodes[game] = new Episode(++lastId);
        }

        static QportException PastLimit(string message) => new QportException(message, "REASON_PAST_LIMIT", "RESOURCE_EXHAUSTED");
    }
}
