"""One codec for each input format. A codec deserializes; `RecordValidator` applies the rules of the stream."""
