#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Qport.Remote;

namespace Qport
{
    /// <summary>Runs a game's agents, one physics tick at a time. Those of one table share a message.</summary>
    public sealed class Scheduler : IDisposable
    {
        readonly List<Agent> agents = new List<Agent>();
        readonly Dictionary<object, Client> clients = new Dictionary<object, Client>();
        readonly Dictionary<string, Policy> policies = new Dictionary<string, Policy>();
        readonly HashSet<string> reported = new HashSet<string>();
        readonly Action<QportException> report;
        long joined;
        long tick;

        /// <param name="report">Hears each kind of error once, since a fast game would repeat it thousands of times.</param>
        public Scheduler(Action<QportException> report) => this.report = report;

        /// <summary>The address of a server that has not answered in time. Pause the game while there is one.</summary>
        public string? LateServer { get; private set; }

        /// <summary>Whether some agents train, and all of those would have the game run as fast as it can.</summary>
        public bool WantsSpeed => agents.Exists(agent => agent.Trains) && agents.TrueForAll(agent => agent.Fast || !agent.Trains);

        public Agent Join(ICharacter character)
        {
            var agent = new Agent(character, this, joined++);
            agents.Add(agent);
            return agent;
        }

        /// <summary>Call this at the start of each physics tick. It blocks for up to `limit`.</summary>
        public void Tick(TimeSpan limit)
        {
            if (LateServer != null) return;
            tick++;
            agents.RemoveAll(agent => agent.Stopped);
            // By index, because a character may spawn another.
            for (int place = 0; place < agents.Count; place++) Run(agents[place], (agent, now) => agent.Tick(now));
            LateServer = Collect(limit);
            if (LateServer != null) return;
            for (int place = 0; place < agents.Count; place++) Run(agents[place], (agent, _) => agent.TakeAnswer());
        }

        /// <summary>Call this each frame while the server is late.</summary>
        public void Resume()
        {
            LateServer = Collect(TimeSpan.Zero);
            if (LateServer != null) return;
            // The game may have moved on before it paused, so these episodes no longer tell the truth.
            foreach (var agent in agents.Where(agent => !agent.Plays)) agent.Abandon();
        }

        public void Dispose()
        {
            foreach (var client in clients.Values)
                Guard(LateServer == null ? client.Dispose : () => client.Close(TimeSpan.Zero));
            clients.Clear();
        }

        /// <summary>Agents that describe a table and its server in the same way share a client.</summary>
        internal Client ClientFor(string table, Options options)
        {
            var opening = new Opening(table, options, new Schema(options.Features, options.Actions));
            string request = Convert.ToBase64String(opening.Request(mustExist: false).ToArray());
            var key = (request, options.Server, options.Token, options.Ca, options.Label, options.Patience);
            return clients.TryGetValue(key, out var client) ? client : clients[key] = new Client(table, options);
        }

        internal Policy PolicyOf(string text, ulong? seed) =>
            policies.TryGetValue(text, out var policy) ? policy : policies[text] = new Policy(text, (int?)seed);

        internal void Report(QportException error)
        {
            bool aboutOneStep = error.Code == "INVALID_ARGUMENT" && error.Reason != "REASON_BAD_REQUEST";
            if (reported.Add(aboutOneStep ? error.Reason : error.Message)) report(error);
        }

        /// <summary>Returns the address of a server that still owes an action.</summary>
        string? Collect(TimeSpan limit)
        {
            foreach (var client in clients.Values) client.Poll();
            foreach (var agent in agents)
            {
                if (agent.Awaited is { } client) Guard(() => client.Wait(limit));
                if (agent.Awaited is { } late) return late.Url;
            }
            foreach (var client in clients.Values) Guard(() => client.Wait(TimeSpan.Zero));
            return null;
        }

        /// <summary>A fault in one character's own code must not cost the others their tick.</summary>
        void Run(Agent agent, Action<Agent, long> step)
        {
            try
            {
                step(agent, tick);
            }
            catch (Exception error)
            {
                agent.Leave();
                Report(QportException.WithCode("UNKNOWN", $"An agent of table \"{agent.Table}\" has stopped: {error}"));
            }
        }

        void Guard(Action step)
        {
            try
            {
                step();
            }
            catch (QportException error)
            {
                Report(error);
            }
        }
    }
}
