#nullable enable
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text.RegularExpressions;

namespace Qport.Local
{
    /// <summary>
    /// A JSON value. .NET Standard has no parser, and Unity's needs reflection. Asking for what is not there
    /// throws a FormatException, as bad text does.
    /// </summary>
    readonly struct Json
    {
        Json(object? value) => Value = value;

        public object? Value { get; }
        public double Number => As<double>("a number");
        public string Text => As<string>("a string");
        public bool Flag => As<bool>("true or false");
        public List<Json> Items => As<List<Json>>("a list");
        public Dictionary<string, Json> Fields => As<Dictionary<string, Json>>("an object");
        public double[] Numbers => Items.ConvertAll(item => item.Number).ToArray();

        public Json this[string name] =>
            Fields.TryGetValue(name, out var field) ? field : throw new FormatException($"\"{name}\" is missing");

        public static Json Parse(string text) => new Parser(text).Whole();

        public bool Has(string name) => Fields.ContainsKey(name);

        T As<T>(string kind) => Value is T typed ? typed : throw new FormatException($"{kind} was expected");

        sealed class Parser
        {
            const int MaxDepth = 64;

            readonly string text;
            int at;

            public Parser(string text) => this.text = text.TrimStart('\uFEFF');

            public Json Whole()
            {
                var json = Read(0);
                SkipSpace();
                return at == text.Length ? json : throw Unexpected();
            }

            Json Read(int depth)
            {
                if (depth > MaxDepth) throw Unexpected();
                if (Take("\"")) return new Json(RestOfString());
                if (Take("[")) return new Json(RestOfList(depth));
                if (Take("{")) return new Json(RestOfObject(depth));
                if (Take("true")) return new Json(true);
                if (Take("false")) return new Json(false);
                if (Take("null")) return new Json(null);
                int start = at;
                while (at < text.Length && "0123456789.-+eE".IndexOf(text[at]) >= 0) at++;
                bool parsed = double.TryParse(
                    text.Substring(start, at - start), NumberStyles.Float, CultureInfo.InvariantCulture, out double number);
                return parsed && double.IsFinite(number) ? new Json(number) : throw Unexpected();
            }

            List<Json> RestOfList(int depth)
            {
                var items = new List<Json>();
                while (!Take("]"))
                {
                    if (items.Count > 0) Expect(",");
                    items.Add(Read(depth + 1));
                }
                return items;
            }

            Dictionary<string, Json> RestOfObject(int depth)
            {
                var fields = new Dictionary<string, Json>();
                while (!Take("}"))
                {
                    if (fields.Count > 0) Expect(",");
                    Expect("\"");
                    string name = RestOfString();
                    Expect(":");
                    fields[name] = Read(depth + 1);
                }
                return fields;
            }

            string RestOfString()
            {
                int start = at;
                while (at < text.Length && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
                if (at >= text.Length) throw Unexpected();
                try
                {
                    // JSON's escapes are among those of a regular expression.
                    return Regex.Unescape(text.Substring(start, at++ - start));
                }
                catch (ArgumentException)
                {
                    throw Unexpected();
                }
            }

            bool Take(string word)
            {
                SkipSpace();
                if (string.CompareOrdinal(text, at, word, 0, word.Length) != 0) return false;
                at += word.Length;
                return true;
            }

            void Expect(string word)
            {
                if (!Take(word)) throw Unexpected();
            }

            void SkipSpace()
            {
                while (at < text.Length && char.IsWhiteSpace(text[at])) at++;
            }

            FormatException Unexpected() => new FormatException($"the JSON breaks off at character {at}");
        }
    }
}
