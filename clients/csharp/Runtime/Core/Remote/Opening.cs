#nullable enable
using System;
using System.Linq;
using static Qport.Remote.Contract;

namespace Qport.Remote
{
    /// <summary>What a client says first: the request that opens its table, and the header of its Play stream.</summary>
    sealed class Opening
    {
        readonly string table;
        readonly Options options;
        readonly Schema schema;
        readonly int algorithm;
        readonly ulong runId = BitConverter.ToUInt64(Guid.NewGuid().ToByteArray(), 0);

        public Opening(string table, Options options, Schema schema)
        {
            this.table = table;
            this.options = options.Copy();
            this.schema = schema;
            algorithm = Array.IndexOf(Learners, options.Learner);
            if (algorithm < 0)
                throw new QportException(
                    $"The learner is \"{options.Learner}\", but it must be one of {string.Join(", ", Learners.Skip(1))}.");
        }

        public MessageWriter Request(bool mustExist)
        {
            var request = new MessageWriter()
                .Text(OpenTableRequest.Table, table)
                .Message(OpenTableRequest.Settings, WriteSettings())
                .Message(OpenTableRequest.Defaults, new MessageWriter().Number(Settings.Seed, options.Seed))
                .Flag(OpenTableRequest.RegisterClient, true)
                .Flag(OpenTableRequest.MustExist, mustExist || options.Evaluate);
            foreach (var feature in schema.Features) request.Message(OpenTableRequest.Features, Write(feature));
            foreach (string action in schema.Actions) request.Text(OpenTableRequest.Actions, action);
            return request;
        }

        public MessageWriter AddHeader(MessageWriter play) =>
            play.Text(PlayRequest.Table, table)
                .Flag(PlayRequest.Evaluate, options.Evaluate)
                .Number(PlayRequest.Seed, options.Seed)
                .Message(PlayRequest.Run, new MessageWriter().Fixed64(Run.Id, runId).Text(Run.Game, options.Label ?? table))
                .Flag(PlayRequest.RefuseInReply, true);

        MessageWriter WriteSettings() =>
            new MessageWriter()
                .Number(Settings.Algorithm, (ulong)algorithm)
                .Double(Settings.LearningRate, options.LearningRate)
                .Double(Settings.Discount, options.Discount)
                .Double(Settings.Epsilon, options.Epsilon)
                .Double(Settings.TraceDecay, options.TraceDecay)
                .Number(Settings.PlanningSteps, options.PlanningSteps)
                .Message(Settings.LearningRateSchedule, Write(options.LearningRateSchedule))
                .Message(Settings.EpsilonSchedule, Write(options.EpsilonSchedule));

        static MessageWriter? Write((double End, ulong Steps)? schedule) =>
            schedule is var (end, steps) ? new MessageWriter().Double(Schedule.End, end).Number(Schedule.Steps, steps) : null;

        static MessageWriter Write(Feature feature)
        {
            var message = new MessageWriter().Text(Contract.Feature.Name, feature.Name);
            if (feature.Count != null) return message.Number(Contract.Feature.Count, feature.Count);
            if (feature.Edges == null) return message.Flag(Contract.Feature.Real, true);
            var bins = new MessageWriter().Packed(Bins.Edges, feature.Edges, (column, edge) => column.Write(edge));
            return message.Message(Contract.Feature.Bins, bins);
        }
    }
}
