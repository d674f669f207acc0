package fraudip;

import java.io.EOFException;
import java.io.FileNotFoundException;
import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.api.java.UDF3;
import org.apache.spark.util.SerializableConfiguration;

/** Janino compiles this, so it has neither generics nor lambdas. See byte_ranges.py. */
public class ByteRanges implements UDF3 {
    private final SerializableConfiguration conf;

    public ByteRanges(Configuration conf) {
        this.conf = new SerializableConfiguration(conf);
    }

    /** The bytes of a file from an offset on, or null if it has gone or has too few. */
    public Object call(Object url, Object offset, Object size) throws IOException {
        Path path = new Path((String) url);
        byte[] data = new byte[((Number) size).intValue()];
        try {
            FSDataInputStream file = path.getFileSystem(conf.value()).open(path);
            try {
                file.readFully(((Number) offset).longValue(), data);
            } finally {
                file.close();
            }
        } catch (FileNotFoundException gone) {
            return null;
        } catch (EOFException shorter) {
            return null;
        }
        return data;
    }
}
