#nullable enable
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Text;

namespace Qport.Remote
{
    enum WireType { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 }

    /// <summary>Writes a protobuf message, field by field. A null value leaves its field out.</summary>
    sealed class MessageWriter
    {
        readonly MemoryStream bytes = new MemoryStream();
        readonly BinaryWriter writer;

        public MessageWriter() => writer = new BinaryWriter(bytes);

        public byte[] ToArray() => bytes.ToArray();

        public MessageWriter Number(int field, ulong? value)
        {
            if (value != null) Tag(field, WireType.Varint).Varint(value.Value);
            return this;
        }

        public MessageWriter Flag(int field, bool value) => Number(field, value ? 1UL : 0UL);

        public MessageWriter Fixed64(int field, ulong value)
        {
            Tag(field, WireType.Fixed64).writer.Write(value);
            return this;
        }

        public MessageWriter Double(int field, double? value)
        {
            if (value != null) Tag(field, WireType.Fixed64).writer.Write(value.Value);
            return this;
        }

        public MessageWriter Text(int field, string? value) => Sized(field, value == null ? null : Encoding.UTF8.GetBytes(value));

        public MessageWriter Message(int field, MessageWriter? message) => Sized(field, message?.ToArray());

        /// <summary>Writes a packed column, given how to write each of its items.</summary>
        public MessageWriter Packed<T>(int field, IEnumerable<T> items, Action<BinaryWriter, T> write)
        {
            var column = new MessageWriter();
            foreach (var item in items) write(column.writer, item);
            return Message(field, column);
        }

        MessageWriter Sized(int field, byte[]? value)
        {
            if (value != null) Tag(field, WireType.Sized).Varint((ulong)value.Length).writer.Write(value);
            return this;
        }

        MessageWriter Tag(int field, WireType type) => Varint((ulong)(field << 3 | (int)type));

        MessageWriter Varint(ulong value)
        {
            for (; value >= 0x80; value >>= 7) writer.Write((byte)(value | 0x80));
            writer.Write((byte)value);
            return this;
        }
    }

    /// <summary>The fields of a protobuf message, by number.</summary>
    sealed class MessageReader
    {
        readonly List<(int Field, ulong Number, byte[]? Bytes)> fields = new List<(int, ulong, byte[]?)>();

        public MessageReader(byte[] bytes)
        {
            var reader = new BinaryReader(new MemoryStream(bytes));
            while (reader.BaseStream.Position < bytes.Length)
            {
                ulong tag = Varint(reader);
                int field = (int)(tag >> 3);
                fields.Add((WireType)(tag & 7) switch
                {
                    WireType.Varint => (field, Varint(reader), null),
                    WireType.Fixed64 => (field, reader.ReadUInt64(), null),
                    WireType.Fixed32 => (field, reader.ReadUInt32(), null),
                    _ => (field, 0UL, reader.ReadBytes((int)Varint(reader))),
                });
            }
        }

        public ulong Number(int field) => fields.Find(found => found.Field == field).Number;

        public byte[] Bytes(int field) => fields.Find(found => found.Field == field).Bytes ?? Array.Empty<byte>();

        public string Text(int field) => Encoding.UTF8.GetString(Bytes(field));

        public IEnumerable<MessageReader> Messages(int field) =>
            fields.Where(found => found.Field == field).Select(found => new MessageReader(found.Bytes!));

        static ulong Varint(BinaryReader reader)
        {
            byte low = reader.ReadByte();
            return low < 0x80 ? low : (low & 0x7FUL) | Varint(reader) << 7;
        }
    }
}
