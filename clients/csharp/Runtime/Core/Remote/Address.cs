#nullable enable
using System;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using System.Text;

namespace Qport.Remote
{
    /// <summary>Where the server is, and how the two prove themselves to each other.</summary>
    sealed class Address
    {
        const string DefaultServer = "ws://127.0.0.1:8052/v1";
        const string SubjectAltNames = "2.5.29.17";
        const int DnsNameTag = 0x82, IpAddressTag = 0x87;

        readonly X509Certificate2? authority;

        public Address(Options options)
        {
            string server = OrVariable(options.Server, "QPORT_SERVER") ?? DefaultServer;
            string? ca = OrVariable(options.Ca, "QPORT_CA");
            Token = OrVariable(options.Token, "QPORT_TOKEN");
            if (!Uri.TryCreate(server, UriKind.Absolute, out var uri) || (uri.Scheme != "ws" && uri.Scheme != "wss"))
                throw new QportException(
                    $"The server is \"{server}\", but C# needs the address of its WebSocket door, such as {DefaultServer}.");
            Host = uri.DnsSafeHost;
            Port = uri.Port;
            Authority = uri.Authority;
            Secure = uri.Scheme == "wss" || ca != null;
            bool loopback = Host == "localhost" || (IPAddress.TryParse(Host, out var ip) && IPAddress.IsLoopback(ip));
            if (!Secure && !loopback)
                throw new QportException($"{Host} is not a loopback address, so it takes TLS, but QPORT_CA is not set.");
            authority = ca == null ? null : ReadCertificate(ca);
        }

        public string Host { get; }
        public int Port { get; }
        public string Authority { get; }
        public bool Secure { get; }
        public bool EverSecured { get; set; }
        public string? Token { get; }
        public string Url => $"{(Secure ? "wss" : "ws")}://{Authority}/v1";

        /// <summary>With a certificate to trust, only that one vouches for the server. Otherwise the system's do.</summary>
        public bool Trusts(X509Certificate? certificate, SslPolicyErrors errors)
        {
            if (authority == null) return errors == SslPolicyErrors.None;
            if (certificate == null || (errors & ~SslPolicyErrors.RemoteCertificateChainErrors) != 0) return false;
            using var chain = new X509Chain();
            chain.ChainPolicy.ExtraStore.Add(authority);
            chain.ChainPolicy.RevocationMode = X509RevocationMode.NoCheck;
            chain.ChainPolicy.VerificationFlags = X509VerificationFlags.AllowUnknownCertificateAuthority;
            try
            {
                using var server = new X509Certificate2(certificate);
                if (!chain.Build(server)) return false;
                var root = chain.ChainElements[chain.ChainElements.Count - 1].Certificate;
                return root.RawData.SequenceEqual(authority.RawData) && NamesHost(server);
            }
            catch (Exception error) when (error is CryptographicException || error is NotSupportedException)
            {
                return false; // Mono throws for a signature that it cannot check.
            }
        }

        /// <summary>Once the system's authorities have failed, Mono no longer reports a wrong host.</summary>
        bool NamesHost(X509Certificate2 certificate)
        {
            var (wantedTag, wanted) = IPAddress.TryParse(Host, out var ip)
                ? (IpAddressTag, ip.GetAddressBytes())
                : (DnsNameTag, Encoding.ASCII.GetBytes(Host));
            if (!(certificate.Extensions[SubjectAltNames] is { } extension)) return false;
            var names = new MemoryStream(ReadDer(new MemoryStream(extension.RawData)).Content);
            while (names.Position < names.Length)
            {
                var (tag, name) = ReadDer(names);
                if (tag == DnsNameTag) name = Encoding.ASCII.GetBytes(Encoding.ASCII.GetString(name).ToLowerInvariant());
                if (tag == wantedTag && name.SequenceEqual(wanted)) return true;
            }
            return false;
        }

        static (int Tag, byte[] Content) ReadDer(MemoryStream source)
        {
            var reader = new BinaryReader(source);
            int tag = reader.ReadByte(), length = reader.ReadByte();
            if (length >= 0x80) length = reader.ReadBytes(length - 0x80).Aggregate(0, (high, low) => high << 8 | low);
            return (tag, reader.ReadBytes(length));
        }

        static X509Certificate2 ReadCertificate(string path)
        {
            try
            {
                return new X509Certificate2(File.ReadAllBytes(path));
            }
            catch (Exception error)
                when (error is IOException || error is UnauthorizedAccessException || error is CryptographicException)
            {
                throw new QportException($"Cannot read a PEM certificate from {path}. Check QPORT_CA. ({error.Message})");
            }
        }

        static string? OrVariable(string? given, string variable)
        {
            string? value = string.IsNullOrEmpty(given) ? Environment.GetEnvironmentVariable(variable) : given;
            return string.IsNullOrWhiteSpace(value) ? null : value!.Trim();
        }
    }
}
