using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using Qport;
using Qport.Local;

/// <summary>Does what its standard input says, with the C# client. See ../../languages/driver.py.</summary>
sealed class Driver
{
    readonly List<Call> asked = new List<Call>();
    Client client;
    Policy policy;

    public void Run()
    {
        while (Console.ReadLine() is string line)
        {
            var results = Json.Parse(line).Items.ConvertAll(Try);
            client?.Poll();
            Console.WriteLine(Program.ToJson(results));
        }
    }

    object Try(Json command)
    {
        try
        {
            return Obey(command) ?? new { };
        }
        catch (QportException error)
        {
            return new { error = error.Message, code = error.Code, reason = error.Reason };
        }
    }

    object Obey(Json command)
    {
        long game = command.Has("game") ? (long)command["game"].Number : 0;
        double reward = command.Has("reward") ? command["reward"].Number : 0;
        var legal = command.Has("legal") ? command["legal"].Items.ConvertAll(name => name.Text) : null;
        var figures = command.Has("figures") ? command["figures"].Fields.ToDictionary(pair => pair.Key, pair => pair.Value.Number) : null;
        switch (command["do"].Text)
        {
            case "open": return Open(command);
            case "act": asked.Add(client.Ask(See(command), reward, legal, game)); break;
            case "end": client.End(reward, figures, game); break;
            case "truncate": client.Truncate(See(command), reward, legal, figures, game); break;
            case "abandon": client.Abandon(game); break;
            case "wait": return Wait();
            case "corridor": return Corridor((int)command["games"].Number, (int)command["steps"].Number);
            case "close": client.Close(); break;
            case "load": policy = new Policy(command["policy"].Text); break;
            case "choose":
                var seen = See(command);
                var actions = Enumerable.Range(0, (int)command["times"].Number).Select(time => policy.Act(seen, legal)).ToList();
                return new { probabilities = policy.Probabilities(seen, legal), values = policy.Values(seen), actions };
        }
        return null;
    }

    static Observation See(Json command)
    {
        if (command.Has("key")) return command["key"].Text;
        var seen = new Observation();
        foreach (var (name, value) in command["features"].Fields) seen.Add(name, value.Number);
        return seen;
    }

    static Feature FeatureOf(KeyValuePair<string, Json> named) => named.Value.Value switch
    {
        double count => Feature.Counted(named.Key, (uint)count),
        string _ => Feature.Real(named.Key),
        _ => Feature.Binned(named.Key, named.Value.Numbers),
    };

    object Open(Json command)
    {
        var options = new Options
        {
            Features = command["features"].Fields.Select(FeatureOf).ToList(),
            Actions = command["actions"].Items.ConvertAll(name => name.Text),
            Evaluate = command.Has("evaluate"),
        };
        if (command.Has("learner")) options.Learner = command["learner"].Text;
        if (command.Has("label")) options.Label = command["label"].Text;
        if (command.Has("discount")) options.Discount = command["discount"].Number;
        if (command.Has("seed")) options.Seed = (ulong)command["seed"].Number;
        if (command.Has("patience")) options.Patience = TimeSpan.FromSeconds(command["patience"].Number);
        client = new Client(command["table"].Text, options);
        client.Wait();
        return new { created = client.Created, transitions = client.Transitions };
    }

    object Wait()
    {
        var answered = asked.ToList();
        asked.Clear();
        client.Wait();
        return new { actions = answered.ConvertAll(call => call.Action), unseen = client.Unseen };
    }

    object Corridor(int games, int steps)
    {
        static Observation At(int cell) => new Observation { { "cell", cell } };

        var clock = Stopwatch.StartNew();
        var cells = new int[games];
        var calls = Enumerable.Range(0, games).Select(game => client.Ask(At(0), game: game)).ToArray();
        for (int step = 1; step <= steps; step++)
        {
            client.Wait();
            for (int game = 0; game < games; game++)
            {
                cells[game] = Math.Max(0, cells[game] + (calls[game].Action == "right" ? 1 : -1));
                if (cells[game] == 8)
                {
                    client.End(-1, game: game);
                    cells[game] = 0;
                    if (step < steps) calls[game] = client.Ask(At(0), game: game);
                }
                else if (step == steps)
                {
                    client.Truncate(At(cells[game]), -1, game: game);
                }
                else
                {
                    calls[game] = client.Ask(At(cells[game]), -1, game: game);
                }
            }
        }
        return new { seconds = clock.Elapsed.TotalSeconds };
    }
}
