#pragma once

// What travels between Halfwise and its helper processes, on their standard input and output. See docs/formats.md.

#include "core/base/Json.h"
#include "core/plan/Plan.h"
#include "core/report/RunOptions.h"
#include "core/report/SearchReport.h"
#include "core/report/TrainOptions.h"

namespace halfwise {

constexpr std::uint32_t kProtocolVersion = 1;
constexpr std::uint32_t kMaxMessageBytes = 256U << 20U;

/// The bytes of a message. They end in a newline, since srun holds back a line until it is complete.
std::string framed(const OrderedJson& message);
/// Writes one whole message, from any thread. False if the other side has gone.
bool sendMessage(int descriptor, const OrderedJson& message);

/// Cuts a stream of bytes into messages.
class MessageReader
{
public:
    /// Reads once, waiting if there is nothing yet. False at the end of the stream.
    bool receive(int descriptor);
    /// Takes the next message if all of it has come. Throws for another version, or for what is no message.
    bool take(Json& message);
    /// Removes and returns what comes before the next message, such as a login's greeting.
    std::string takePreamble();

private:
    std::string m_buffer;
};

/// What the engine is to work on. The paths are absolute.
struct Subject {
    std::string model;
    std::vector<std::string> supplements;
    Plan plan;

    static Subject fromRequest(const Json& request);
};

OrderedJson runRequest(const Subject& subject, const RunOptions& options);
RunOptions runOptionsFrom(const Json& request);
OrderedJson trainRequest(const Subject& subject, const TrainOptions& options);
OrderedJson searchRequest(const Subject& subject, const SearchOptions& options);
OrderedJson checkRequest(const Subject& subject, const CheckOptions& options);
CheckOptions checkOptionsFrom(const Json& request);

OrderedJson checkReportToJson(const CheckReport& report);
CheckReport checkReportFromJson(const Json& json);
OrderedJson engineInfoToJson(const EngineInfo& info);
EngineInfo engineInfoFromJson(const Json& json);

} // namespace halfwise
