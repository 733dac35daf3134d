#pragma once

class QTableView;

namespace halfwise {

/// Gives a table's first column the room that the others leave, but little more than its names need, so that in a wide
/// window the figures stay beside their names. The table must have its model.
void fitNameColumn(QTableView& table);

} // namespace halfwise
