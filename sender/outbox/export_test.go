package outbox

var LaneOf = laneOf
