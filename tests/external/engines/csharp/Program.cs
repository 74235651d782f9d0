using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;

static class Program
{
    static void Main(string[] arguments)
    {
        // A locale that writes 0,5 must change nothing.
        CultureInfo.CurrentCulture = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        CultureInfo.CurrentCulture.NumberFormat.NumberDecimalSeparator = ",";
        if (arguments[0] == "driver") new Driver().Run();
        else Console.WriteLine(ToJson(Scenes.Run(arguments[0], arguments.Skip(1).ToArray())));
    }

    /// <summary>Writes lists, numbers, strings and anonymous objects, in ASCII.</summary>
    public static string ToJson(object value) => value switch
    {
        null => "null",
        bool flag => flag ? "true" : "false",
        string text => $"\"{string.Concat(text.Select(letter => $"\\u{(int)letter:x4}"))}\"",
        double number => number.ToString("G17", CultureInfo.InvariantCulture),
        IFormattable number => number.ToString(null, CultureInfo.InvariantCulture),
        IEnumerable items => $"[{string.Join(",", items.Cast<object>().Select(ToJson))}]",
        _ => $"{{{string.Join(",", Fields(value))}}}",
    };

    static IEnumerable<string> Fields(object value) =>
        value.GetType().GetProperties().Select(field => $"\"{field.Name}\":{ToJson(field.GetValue(value))}");
}
