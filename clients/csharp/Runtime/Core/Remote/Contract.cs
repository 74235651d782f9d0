namespace Qport.Remote
{
    /// <summary>The field numbers and enum names of learner.proto and web.proto that this client uses.</summary>
    static class Contract
    {
        /// <summary>The names of Algorithm and of Reason, in the order of their numbers.</summary>
        public static readonly string[] Learners =
        {
            "", "q-learning", "planner", "policy-gradient", "expected-sarsa", "double-q-learning", "network",
        };

        public static readonly string[] Reasons =
        {
            "UNSPECIFIED", "BAD_REQUEST", "BAD_OBSERVATION", "NO_LEGAL_ACTION", "BAD_ACTION", "BAD_REWARD",
            "BAD_FIGURE", "NO_TABLE", "TABLE_DIFFERS", "SETTING_DIFFERS", "CLIENT_FORGOTTEN", "PAST_LIMIT",
            "BAD_TOKEN", "STOPPING", "CANNOT_STORE", "TABLE_DAMAGED", "TABLE_EXISTS", "SERVER_FAULT",
        };

        public static class WebRequest { public const int OpenTable = 1, Play = 4, Token = 6; }
        public static class WebResponse { public const int OpenTable = 1, Play = 4, Refusal = 6; }
        public static class OpenTableResponse { public const int Created = 1, Transitions = 2, ClientId = 4; }
        public static class Feature { public const int Name = 1, Count = 2, Bins = 3, Real = 4; }
        public static class Bins { public const int Edges = 1; }
        public static class Schedule { public const int End = 1, Steps = 2; }
        public static class PlayResponse { public const int Actions = 1, Unseen = 2, Refusals = 3; }
        public static class Observations { public const int Features = 1, Keys = 2, Legal = 3; }
        public static class RunningGames { public const int GameIds = 1, Observations = 2, Actions = 3, Scores = 4, Steps = 5; }
        public static class Stamp { public const int ClientId = 1, Sequence = 2; }
        public static class Run { public const int Id = 1, Game = 2; }
        public static class Figure { public const int Name = 1, Values = 2; }
        public static class Refusal { public const int Code = 1, Reason = 2, Message = 3, Entry = 4; }

        public static class OpenTableRequest
        {
            public const int Table = 1, Features = 2, Actions = 3, Settings = 4, Defaults = 5, RegisterClient = 6, MustExist = 7;
        }

        public static class Settings
        {
            public const int Algorithm = 1, LearningRate = 2, Discount = 3, Epsilon = 4, Seed = 5;
            public const int LearningRateSchedule = 6, EpsilonSchedule = 7, TraceDecay = 8, PlanningSteps = 9;
        }

        public static class PlayRequest
        {
            public const int Table = 1, Evaluate = 2, Features = 3, Keys = 4, Rewards = 5, Terminated = 6, Truncated = 7;
            public const int Legal = 8, GameIds = 9, Abandoned = 10, Seed = 11, Stamp = 12, Run = 13, Figures = 14;
            public const int Resume = 15, RefuseInReply = 17;
        }
    }
}
