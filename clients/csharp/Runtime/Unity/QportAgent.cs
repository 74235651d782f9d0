using System.Collections.Generic;
using System.Linq;
using UnityEngine;

namespace Qport
{
    /// <summary>
    /// A character that learns. Extend it, and write Actions, Observe and Act. Add to Reward whenever it earns
    /// something, and call EndEpisode when it wins or dies. It decides before any other script's FixedUpdate.
    /// </summary>
    public abstract class QportAgent : MonoBehaviour, ICharacter
    {
        [Tooltip("Auto plays the policy if there is one, and trains if not.")]
        public Mode mode;

        [Tooltip("Agents with the same table learn together.")]
        public string table = "agent";

        [Tooltip("A file from `qport export TABLE --policy`.")]
        public TextAsset policy;

        [Tooltip("Physics ticks between decisions. With 0, it decides only after RequestDecision.")]
        [Min(0)] public int decideEvery = 5;

        [Tooltip("The decisions after which an episode is cut short. 0 means no limit.")]
        [Min(0)] public int maxSteps;

        [Tooltip("While training, run the game as fast as Unity allows. Each physics tick stays the same.")]
        public bool fast = true;

        Agent agent;

        /// <summary>What it has earned since its last decision. Add to it.</summary>
        public double Reward
        {
            get => agent?.Reward ?? 0;
            set { if (agent != null) agent.Reward = value; }
        }

        /// <summary>Its latest decision, or null before the first of an episode.</summary>
        public string CurrentAction => agent?.Action;

        /// <summary>This episode's decisions so far.</summary>
        public int Steps => agent?.Steps ?? 0;

        /// <summary>The names of what it can do.</summary>
        public abstract string[] Actions { get; }

        /// <summary>Add what it sees, with the same names every time.</summary>
        public abstract void Observe(Observation seen);

        /// <summary>Called with each decision. You may read CurrentAction instead.</summary>
        public virtual void Act(string action) { }

        /// <summary>Put the game at its start. Called when the agent joins, and after each ending.</summary>
        public virtual void BeginEpisode() { }

        /// <summary>The names of the actions that are allowed now, or null for all.</summary>
        public virtual IEnumerable<string> LegalActions() => null;

        /// <summary>Set the learner, its settings, the seed, the server, or features that are not real.</summary>
        public virtual void Configure(Options options) { }

        public void EndEpisode(IDictionary<string, double> figures = null) => agent?.EndEpisode(figures);

        public void TruncateEpisode(IDictionary<string, double> figures = null) => agent?.TruncateEpisode(figures);

        public void RequestDecision() => agent?.RequestDecision();

        protected virtual void OnEnable() => QportRunner.Enlist(this);

        protected virtual void OnDisable()
        {
            agent?.Leave();
            agent = null;
        }

        /// <summary>Runs in the next physics tick, so a script that spawns an agent can still set its fields.</summary>
        internal void Join(Scheduler scheduler)
        {
            if (agent != null) return;
            var options = new Options { Actions = Actions.ToList() };
            Configure(options);
            agent = scheduler.Join(this);
            agent.Options = options;
            agent.Mode = mode;
            agent.Table = table;
            agent.PolicyText = policy != null ? QportRunner.TextOf(policy) : null;
            agent.DecideEvery = decideEvery;
            agent.MaxSteps = maxSteps;
            agent.Fast = fast;
        }
    }

    public static class VectorObservations
    {
        public static void Add(this Observation seen, string name, Vector2 value)
        {
            seen.Add(name + ".x", value.x);
            seen.Add(name + ".y", value.y);
        }

        public static void Add(this Observation seen, string name, Vector3 value)
        {
            seen.Add(name, new Vector2(value.x, value.y));
            seen.Add(name + ".z", value.z);
        }
    }
}
