#nullable enable
using System;

namespace Qport
{
    /// <summary>Something that qport refused or could not do.</summary>
    public sealed class QportException : Exception
    {
        public QportException(string message, string reason = "REASON_BAD_REQUEST", string code = "INVALID_ARGUMENT")
            : base(message)
        {
            Reason = reason;
            Code = code;
        }

        /// <summary>The name of a Reason in learner.proto. Unlike the message, it never changes.</summary>
        public string Reason { get; }

        /// <summary>The name of the gRPC status that fits.</summary>
        public string Code { get; }

        internal static QportException WithCode(string code, string message) =>
            new QportException(message, "REASON_UNSPECIFIED", code);
    }
}
