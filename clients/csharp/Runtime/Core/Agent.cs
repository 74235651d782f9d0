#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Qport
{
    /// <summary>Auto plays the policy if there is one, and trains if not.</summary>
    public enum Mode { Auto, Train, Evaluate, Play }

    /// <summary>The part of an <see cref="Agent"/> that a game writes.</summary>
    public interface ICharacter
    {
        void BeginEpisode();
        void Observe(Observation seen);
        IEnumerable<string>? LegalActions();
        void Act(string action);
    }

    /// <summary>
    /// One character's episodes and decisions, as a <see cref="Scheduler"/> runs them. It knows no engine.
    /// </summary>
    public sealed class Agent
    {
        readonly ICharacter character;
        readonly Scheduler scheduler;
        readonly Observation seen = new Observation();
        readonly long id;
        Client? client;
        Policy? policy;
        Call? call;
        bool mustBegin = true;
        bool requested;

        internal Agent(ICharacter character, Scheduler scheduler, long id)
        {
            this.character = character;
            this.scheduler = scheduler;
            this.id = id;
        }

        // These four are read at the first decision.
        public Mode Mode { get; set; }
        public string Table { get; set; } = "";

        /// <summary>Its Features need name only those that are not real.</summary>
        public Options Options { get; set; } = new Options();

        /// <summary>The text of an exported policy.</summary>
        public string? PolicyText { get; set; }

        /// <summary>Ticks between decisions. With 0, it decides only after <see cref="RequestDecision"/>.</summary>
        public int DecideEvery { get; set; } = 5;

        /// <summary>The decisions after which an episode is cut short. 0 means no limit.</summary>
        public int MaxSteps { get; set; }

        /// <summary>Whether it would have the game run as fast as it can while it trains.</summary>
        public bool Fast { get; set; }

        /// <summary>What it has earned since its last decision. Add to it.</summary>
        public double Reward { get; set; }

        /// <summary>Its latest decision, or null before the first of an episode.</summary>
        public string? Action { get; private set; }

        /// <summary>This episode's decisions so far.</summary>
        public int Steps { get; private set; }

        /// <summary>Whether it has left, or met an error that would only come again.</summary>
        public bool Stopped { get; private set; }

        internal bool Plays => Mode == Mode.Play || (Mode == Mode.Auto && PolicyText != null);
        internal bool Trains => !Plays && !Stopped && Mode != Mode.Evaluate;
        internal Client? Awaited => call?.Done == false ? client : null;

        /// <summary>The episode ended by the game's own rules. Figures are numbers to chart, by name.</summary>
        public void EndEpisode(IDictionary<string, double>? figures = null) =>
            Finish(() => client!.End(Reward, figures, id));

        /// <summary>The episode was cut short, by a time limit say. It observes at once, before anything resets.</summary>
        public void TruncateEpisode(IDictionary<string, double>? figures = null) =>
            Finish(() => client!.Truncate(Observe(), Reward, character.LegalActions(), figures, id));

        public void RequestDecision() => requested = true;

        /// <summary>Abandons its episode, and decides no more.</summary>
        public void Leave()
        {
            Abandon();
            Stopped = true;
        }

        internal void Abandon()
        {
            client?.Abandon(id);
            mustBegin = true;
            call = null;
            Action = null;
            Reward = 0;
            Steps = 0;
        }

        internal void Tick(long tick)
        {
            if (Stopped) return;
            if (mustBegin)
            {
                // The first observation waits for a later tick, by when physics has caught up.
                mustBegin = false;
                character.BeginEpisode();
                return;
            }
            // Agents that ask the server share a tick and a message. The others share out the work.
            long turn = Plays ? tick + id : tick;
            if (!requested && (DecideEvery <= 0 || turn % DecideEvery != 0)) return;
            if (MaxSteps > 0 && Steps >= MaxSteps) TruncateEpisode();
            else Guard(Decide);
        }

        internal void TakeAnswer()
        {
            var answered = call;
            call = null;
            if (answered != null) Guard(() => Take(answered.Action));
        }

        void Decide()
        {
            requested = false;
            Observe();
            if (mustBegin) return;
            if (client == null && policy == null) Join();
            double earned = Reward;
            Reward = 0;
            Steps++;
            if (policy != null) Take(policy.Act(seen, character.LegalActions()));
            else call = client!.Ask(seen, earned, character.LegalActions(), id);
        }

        void Join()
        {
            if (!Plays)
            {
                var options = Options.Copy();
                options.Features = seen.Features(Options.Features);
                options.Evaluate = Mode == Mode.Evaluate;
                client = scheduler.ClientFor(Table, options);
                return;
            }
            if (PolicyText == null)
                throw new QportException(
                    "The mode is Play, but there is no policy. Write one with `qport export TABLE --policy`.");
            var loaded = scheduler.PolicyOf(PolicyText, Options.Seed);
            if (Options.Actions.Count > 0 && !Options.Actions.SequenceEqual(loaded.Actions))
            {
                throw new QportException(
                    $"The policy has the actions {string.Join(", ", loaded.Actions)}, but the agent has "
                    + $"{string.Join(", ", Options.Actions)}. Export this agent's table.");
            }
            policy = loaded;
        }

        Observation Observe()
        {
            seen.Clear();
            character.Observe(seen);
            return seen;
        }

        void Take(string action)
        {
            Action = action;
            character.Act(action);
        }

        void Finish(Action send)
        {
            // A game may run a few more ticks before it pauses, with an action that it was never given.
            if (Steps > 0 && client != null && scheduler.LateServer == null) Guard(send);
            Abandon();
        }

        void Guard(Action step)
        {
            try
            {
                step();
            }
            catch (QportException error)
            {
                scheduler.Report(error);
                Stopped |= client == null ? policy == null : client.Failure != null;
                // A refused step would leave a gap in the episode, so another takes its place.
                if (client != null) Abandon();
            }
        }
    }
}
