using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using Qport;
using UnityEngine;

/// <summary>Small scenes for the Unity component, on the stand-ins. Each returns what it saw.</summary>
static class Scenes
{
    public static object Run(string scene, string[] arguments)
    {
        // A slow machine must not make the server late, which would start the episodes again.
        QportRunner.BlockLimit = scene is "late" or "overrun" ? TimeSpan.FromSeconds(1) : TimeSpan.MaxValue;
        string table = arguments[0];
        var policy = arguments.Length > 1 && File.Exists(arguments[1]) ? new TextAsset(File.ReadAllText(arguments[1])) : null;
        T Spawn<T>() where T : QportAgent
        {
            var agent = new GameObject("").AddComponent<T>();
            (agent.table, agent.policy) = (table, policy);
            return agent;
        }

        object result = scene switch
        {
            "guide" => Guide(Spawn<Walker>),
            "limit" or "late" => Limit(Spawn<Counter>),
            "comings" => Comings(Spawn<Counter>),
            "replays" => Replays(Spawn<Counter>),
            "mistake" => Mistake(Spawn<Counter>),
            "overrun" => Overrun(Spawn<Counter>),
            "throws" => Throws(Spawn<Counter>),
            "sharing" => Sharing(Spawn<Counter>),
            _ => Crowd(Spawn<Sensor>, int.Parse(arguments[2]), int.Parse(arguments[3])),
        };
        Loop.Stop();
        return result;
    }

    static object Guide(Func<Walker> spawn)
    {
        var walkers = Enumerable.Range(0, 4).Select(number => spawn()).ToList();
        Loop.Run(walkers[0].policy == null ? 4000 : 200);
        return walkers.Select(walker => walker.transform.position.x);
    }

    static object Limit(Func<Counter> spawn)
    {
        var counter = spawn();
        counter.maxSteps = 2;
        while (counter.Acted < 2) Loop.Run(1);
        Loop.Run(1);
        return counter.Acted;
    }

    static object Comings(Func<Counter> spawn)
    {
        var counters = new List<Counter>();
        for (int scene = 0; scene < 2; scene++)
        {
            for (int tick = 0; tick < 3; tick++)
            {
                counters.Add(spawn());
                Loop.Run(1);
            }
            Loop.Destroy(counters[^2]);
            Loop.Run(1);
            Loop.UnloadScene();
        }
        return counters.Select(counter => new[] { counter.Begun, counter.Acted });
    }

    static object Replays(Func<Counter> spawn) =>
        Enumerable.Range(0, 2).Select(play =>
        {
            Time.timeScale = 0.5f;
            var counter = spawn();
            Loop.Run(4);
            float during = Time.timeScale;
            Loop.Stop();
            return new { acted = counter.Acted, during, after = Time.timeScale };
        }).ToList();

    static object Mistake(Func<Counter> spawn)
    {
        var (fine, faulty) = (spawn(), spawn());
        faulty.Pay = double.NaN;
        Loop.Run(7);
        return new[] { fine.Acted, faulty.Begun };
    }

    /// <summary>Unity finishes a frame's ticks before it pauses, so an episode may end while the server is late.</summary>
    static object Overrun(Func<Counter> spawn)
    {
        var counter = spawn();
        Loop.Run(2);
        counter.EndEpisode();
        while (counter.Acted < 1) Loop.Run(1);
        return counter.Begun;
    }

    static object Throws(Func<Counter> spawn)
    {
        var counters = new[] { "BeginEpisode", "Observe", "Act", null }.Select(method =>
        {
            var counter = spawn();
            counter.ThrowsIn = method;
            return counter;
        }).ToList();
        Loop.Run(4);
        return counters.Select(counter => counter.Acted);
    }

    /// <summary>Two agents with the same options, and four that each differ in one.</summary>
    static object Sharing(Func<Counter> spawn)
    {
        spawn();
        spawn();
        spawn().Change = options => options.Token = "other";
        spawn().Change = options => options.Ca = " ";
        spawn().Change = options => options.Label = "other";
        spawn().Change = options => options.Patience = TimeSpan.FromHours(1);
        Loop.Run(3);
        return null;
    }

    /// <summary>The CPU time of a tick, and the most decisions in one.</summary>
    static object Crowd(Func<Sensor> spawn, int agents, int ticks)
    {
        for (int number = 0; number < agents; number++) spawn().decideEvery = 6;
        Loop.Run(ticks / 2);
        var before = Process.GetCurrentProcess().TotalProcessorTime;
        int busiest = 0;
        for (int tick = 0; tick < ticks; tick++)
        {
            Sensor.Decisions = 0;
            Loop.Run(1);
            busiest = Math.Max(busiest, Sensor.Decisions);
        }
        return new { msec = (Process.GetCurrentProcess().TotalProcessorTime - before).TotalMilliseconds / ticks, busiest };
    }

    /// <summary>Counts its steps, and earns 1 for each.</summary>
    sealed class Counter : QportAgent
    {
        public int Begun, Acted;
        public double Pay = 1;
        public string ThrowsIn;
        public Action<Options> Change;
        int cell = -1;

        public Counter() => decideEvery = 1;

        public override string[] Actions => new[] { "left", "right" };
        public override IEnumerable<string> LegalActions() => new[] { "right" };

        public override void Configure(Options options)
        {
            options.Features.Add(Feature.Counted("cell", 9));
            Change?.Invoke(options);
        }

        public override void BeginEpisode()
        {
            Enter(nameof(BeginEpisode));
            Begun++;
            cell = 0;
        }

        public override void Observe(Observation seen)
        {
            Enter(nameof(Observe));
            seen.Add("cell", cell);
        }

        public override void Act(string action)
        {
            Enter(nameof(Act));
            Acted++;
            cell++;
            Reward += Pay;
        }

        void Enter(string method)
        {
            if (method == ThrowsIn) throw new InvalidOperationException($"a slip in {method}");
        }
    }

    /// <summary>Sees nine random numbers.</summary>
    sealed class Sensor : QportAgent
    {
        public static int Decisions;
        readonly float[] walls = new float[7];

        public override string[] Actions => new[] { "straight", "left", "right", "brake" };
        public override void Act(string action) => Decisions++;

        public override void Observe(Observation seen)
        {
            for (int ray = 0; ray < walls.Length; ray++) walls[ray] = UnityEngine.Random.Range(0, 300);
            seen.Add("walls", walls);
            seen.Add("velocity", new Vector2(UnityEngine.Random.Range(0, 300), UnityEngine.Random.Range(-50, 50)));
        }
    }
}
