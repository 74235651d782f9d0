using System;
using System.Collections.Generic;
using UnityEngine;

namespace Qport
{
    /// <summary>Ticks the scheduler and sets the clock. The first agent makes it, and it outlives every scene.</summary>
    [DefaultExecutionOrder(-10_000)]
    [AddComponentMenu("")]
    sealed class QportRunner : MonoBehaviour
    {
        // The editor allows no more. Unlike Godot's, Unity's physics step does not grow with the time scale.
        const float TopSpeed = 100;

        // After this long without an answer, the game is paused rather than blocked.
        internal static TimeSpan BlockLimit = TimeSpan.FromSeconds(2);

        static QportRunner instance;

        readonly Scheduler scheduler = new Scheduler(error => Debug.LogError($"qport: {error.Message} ({error.Reason})"));
        readonly Queue<QportAgent> newcomers = new Queue<QportAgent>();

        // TextAsset.text makes a new string each time.
        readonly Dictionary<TextAsset, string> texts = new Dictionary<TextAsset, string>();

        (float TimeScale, bool RunInBackground)? saved;

        public static void Enlist(QportAgent agent)
        {
            if (instance == null)
            {
                instance = new GameObject("Qport").AddComponent<QportRunner>();
                DontDestroyOnLoad(instance.gameObject);
            }
            instance.newcomers.Enqueue(agent);
        }

        public static string TextOf(TextAsset asset) =>
            instance.texts.TryGetValue(asset, out string text) ? text : instance.texts[asset] = asset.text;

        // With domain reloading turned off, statics last from one play to the next.
        [RuntimeInitializeOnLoadMethod(RuntimeInitializeLoadType.SubsystemRegistration)]
        static void ClearStatics() => instance = null;

        void FixedUpdate()
        {
            if (scheduler.LateServer != null) return;
            while (newcomers.TryDequeue(out var agent))
            {
                if (agent != null && agent.isActiveAndEnabled) agent.Join(scheduler);
            }
            scheduler.Tick(BlockLimit);
            if (scheduler.LateServer != null)
                Debug.LogWarning(
                    $"qport: the game is paused until the server answers at {scheduler.LateServer}. Start one with qport-server.");
            SetClock();
        }

        void Update()
        {
            if (scheduler.LateServer == null) return;
            scheduler.Resume();
            SetClock();
        }

        void OnDisable()
        {
            RestoreClock();
            scheduler.Dispose();
        }

        void SetClock()
        {
            bool late = scheduler.LateServer != null;
            if (!late && !scheduler.WantsSpeed)
            {
                RestoreClock();
                return;
            }
            saved ??= (Time.timeScale, Application.runInBackground);
            Time.timeScale = late ? 0 : TopSpeed;
            Application.runInBackground = true;
        }

        void RestoreClock()
        {
            if (saved != null) (Time.timeScale, Application.runInBackground) = saved.Value;
            saved = null;
        }
    }
}
