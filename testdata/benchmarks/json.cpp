// RapidJSON: writing, parsing and walking a document. It needs nothing from the C++ library but headers.
#include <cstdio>
#include <rapidjson/document.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

using namespace rapidjson;

void *operator new(std::size_t size) { return std::malloc(size); }
void operator delete(void *block) noexcept { std::free(block); }
void operator delete(void *block, std::size_t) noexcept { std::free(block); }

static void write(Writer<StringBuffer> &writer, int depth, unsigned seed) {
  writer.StartObject();
  writer.Key("label"), writer.String(seed % 3 ? "plain text" : "caf\xc3\xa9 \"quoted\"\n");
  writer.Key("weight"), writer.Double(seed % 1009 / 37.0);
  writer.Key("serial"), writer.Uint(seed);
  writer.Key("parts"), writer.StartArray();
  for (int part = 0; part < depth; part++) write(writer, depth - 1, seed * 2654435761u + part);
  writer.EndArray(), writer.EndObject();
}

static double weigh(const Value &node) {
  double sum = node["weight"].GetDouble() + node["serial"].GetUint() % 5;
  for (const Value &part : node["parts"].GetArray()) sum += weigh(part);
  return sum;
}

int main() {
  StringBuffer compact, pretty;
  Writer<StringBuffer> writer(compact);
  write(writer, 6, 1);
  Document document;
  document.Parse(compact.GetString());
  PrettyWriter<StringBuffer> printer(pretty);
  document.Accept(printer);
  Document again;
  again.Parse<kParseValidateEncodingFlag>(pretty.GetString());
  std::printf("%zu %.3f %d\n", pretty.GetSize(), weigh(again), again == document);
}
