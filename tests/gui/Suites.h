#pragma once

#include <QMap>
#include <QObject>

namespace halfwise::test {

/// By name.
QMap<QString, QObject* (*)()>& windowSuites();

} // namespace halfwise::test

/// Takes the place of QTEST_MAIN.
#define WINDOW_SUITE(Suite)                                                                                            \
    static const auto entryOf##Suite =                                                                                 \
        halfwise::test::windowSuites().insert(#Suite, []() -> QObject* { return new Suite; });
