#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using static Qport.Remote.Contract;

namespace Qport.Remote
{
    /// <summary>Delivers calls in order and exactly once, over as many connections as that takes.</summary>
    sealed class PlayStream
    {
        const int MaxInFlight = 4;
        static readonly TimeSpan RetryDelay = TimeSpan.FromMilliseconds(100);

        // A longer gap between two polls is a breakpoint or a sleep, and is not held against the server.
        static readonly TimeSpan LongestPoll = TimeSpan.FromMilliseconds(100);

        readonly Opening opening;
        readonly Address address;
        readonly Schema schema;
        readonly TimeSpan patience;

        /// <summary>Unanswered batches, oldest first. The first `written` of them are on the connection.</summary>
        readonly List<Batch> batches = new List<Batch>();

        /// <summary>The episodes that the server has started and not ended.</summary>
        readonly HashSet<Episode> running = new HashSet<Episode>();

        readonly Stopwatch sincePoll = Stopwatch.StartNew();
        Connection connection;
        int written;
        bool headerSent;
        ulong clientId;
        ulong sequence;
        TimeSpan silence;
        QportException? refusedEnding;

        /// <summary>The batch that still takes calls. Each poll seals it, so timing cannot change a seeded run.</summary>
        Batch? filling;

        public PlayStream(Opening opening, Address address, Schema schema, TimeSpan patience)
        {
            this.opening = opening;
            this.address = address;
            this.schema = schema;
            this.patience = patience;
            connection = Connect(TimeSpan.Zero);
        }

        public (bool Created, ulong Transitions)? Opened { get; private set; }
        public QportException? Failure { get; private set; }
        public int Waiting { get; private set; }
        public ulong Unseen { get; private set; }
        public string Url => address.Url;

        /// <summary>With `apart`, the call does not join those before it.</summary>
        public Call Submit(Call call, bool apart = false)
        {
            Waiting++;
            if (filling != null && !apart && filling.Add(call)) return call;
            filling = new Batch(++sequence);
            filling.Add(call);
            batches.Add(filling);
            return call;
        }

        /// <summary>Ends an episode that the server may know of, and teaches nothing.</summary>
        public void Abandon(Episode episode)
        {
            if (episode.Seen != null || episode.WaitingIn != null)
                Submit(new Call(episode, schema.Blank) { Ending = Ending.Abandoned });
        }

        /// <summary>Sends what it can, and reads what comes. It waits up to `limit` for the first response.</summary>
        public void Poll(TimeSpan limit)
        {
            limit = Clamp(limit);
            while (Failure == null)
            {
                Write();
                var response = connection.Receive(limit);
                if (response == null) break;
                Read(response);
                limit = TimeSpan.Zero;
            }
            if (Failure != null) return;
            if (connection.Broken) Reconnect();
            if (Waiting > 0 || Opened == null) silence += Clamp(sincePoll.Elapsed);
            sincePoll.Restart();
            if (silence > patience)
            {
                Stop(QportException.WithCode(
                    "UNAVAILABLE",
                    $"No qport server has answered at {Url} for {patience.TotalSeconds} s. "
                    + "Everything that it answered is stored. Start one with qport-server."));
            }
        }

        /// <summary>Throws the stream's failure, or else, once, the refusal of an ending.</summary>
        public void ThrowUnheard()
        {
            var error = Failure ?? refusedEnding;
            refusedEnding = null;
            if (error != null) throw error;
        }

        public void Close()
        {
            if (Waiting > 0)
                Stop(QportException.WithCode("UNAVAILABLE", $"{Waiting} calls had not reached the server at {Url}."));
            else connection.Close();
        }

        static TimeSpan Clamp(TimeSpan time) => TimeSpan.FromTicks(Math.Clamp(time.Ticks, 0, LongestPoll.Ticks));

        static QportException ErrorOf(MessageReader refusal)
        {
            string reason = "REASON_" + (Reasons.ElementAtOrDefault((int)refusal.Number(Refusal.Reason)) ?? Reasons[0]);
            string wayOut = reason switch
            {
                "REASON_TABLE_DIFFERS" => " In C#, give the agent another table name, or undo the change.",
                "REASON_SETTING_DIFFERS" => " In C#, leave it out of Options, or give the agent another table name.",
                _ => "",
            };
            return new QportException(refusal.Text(Refusal.Message) + wayOut, reason, refusal.Text(Refusal.Code));
        }

        Connection Connect(TimeSpan delay)
        {
            var fresh = new Connection(address, delay);
            if (clientId == 0) fresh.Send(WebRequest.OpenTable, opening.Request(mustExist: Opened != null));
            written = 0;
            headerSent = false;
            return fresh;
        }

        void Reconnect()
        {
            if (connection.Failure != null)
            {
                Stop(connection.Failure);
                return;
            }
            connection.Close();
            foreach (var batch in batches.Take(written)) batch.InDoubt |= connection.EverOpen;
            connection = Connect(RetryDelay);
        }

        void Write()
        {
            filling = null;
            while (clientId != 0 && written < Math.Min(batches.Count, MaxInFlight))
            {
                var request = batches[written++].Request(schema, clientId);
                if (!headerSent)
                {
                    opening.AddHeader(request);
                    if (running.Count > 0) request.Message(PlayRequest.Resume, Batch.Resume(running, schema));
                }
                headerSent = true;
                connection.Send(WebRequest.Play, request);
            }
        }

        void Read(MessageReader response)
        {
            if (response.Messages(WebResponse.Refusal).FirstOrDefault() is { } refusal)
            {
                Refuse(ErrorOf(refusal));
                return;
            }
            silence = TimeSpan.Zero;
            if (response.Messages(WebResponse.OpenTable).FirstOrDefault() is { } table)
            {
                Opened ??= (table.Number(OpenTableResponse.Created) != 0, table.Number(OpenTableResponse.Transitions));
                clientId = table.Number(OpenTableResponse.ClientId);
            }
            else
            {
                Answer(response.Messages(WebResponse.Play).First());
            }
        }

        void Refuse(QportException error)
        {
            if (error.Reason == "REASON_CLIENT_FORGOTTEN" && written > 0 && !batches[0].InDoubt)
            {
                clientId = 0;
                written = 0;
            }
            else if (error.Code != "UNAVAILABLE" && error.Code != "CANCELLED")
            {
                Stop(error);
                return;
            }
            Reconnect();
        }

        void Answer(MessageReader reply)
        {
            var batch = batches[0];
            batches.RemoveAt(0);
            written--;
            Waiting -= batch.Calls.Count;
            Unseen += reply.Number(PlayResponse.Unseen);
            foreach (var refusal in reply.Messages(PlayResponse.Refusals))
                batch.Calls[(int)refusal.Number(Refusal.Entry)].Error = ErrorOf(refusal);
            byte[] actions = reply.Bytes(PlayResponse.Actions);
            for (int place = 0; place < batch.Calls.Count; place++)
            {
                var call = batch.Calls[place];
                call.Done = true;
                if (call.Episode.WaitingIn == batch) call.Episode.WaitingIn = null;
                if (call.Error == null)
                {
                    Advance(call, BitConverter.ToInt32(actions, place * sizeof(int)));
                }
                else if (call.Ending == Ending.Terminated || call.Ending == Ending.Truncated)
                {
                    refusedEnding ??= call.Error;
                    Abandon(call.Episode); // Its game has moved on.
                }
            }
        }

        void Advance(Call call, int action)
        {
            var episode = call.Episode;
            if (call.Ending != Ending.None)
            {
                running.Remove(episode);
                return;
            }
            if (!running.Add(episode))
            {
                episode.Score += call.Reward;
                episode.Steps++;
            }
            episode.Seen = call.Seen;
            episode.Action = action;
            call.Answer = schema.Actions[action];
        }

        void Stop(QportException failure)
        {
            Failure = failure;
            foreach (var call in batches.SelectMany(batch => batch.Calls))
            {
                call.Error = failure;
                call.Done = true;
            }
            batches.Clear();
            Waiting = 0;
            connection.Close();
        }
    }
}
