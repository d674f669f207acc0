package fraudip;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.Arrays;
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

    /** The bytes of a file from an offset on, as far as it has them, or null if it has gone. */
    public Object call(Object url, Object offset, Object size) throws IOException {
        Path path = new Path((String) url);
        long start = ((Number) offset).longValue();
        byte[] data = new byte[((Number) size).intValue()];
        int filled = 0;
        try {
            FSDataInputStream file = path.getFileSystem(conf.value()).open(path);
            try {
                while (filled < data.length) {
                    int count = file.read(start + filled, data, filled, data.length - filled);
                    if (count < 0) {
                        break;
                    }
                    filled += count;
                }
            } finally {
                file.close();
            }
        } catch (FileNotFoundException gone) {
            return null;
        }
        return filled == data.length ? data : Arrays.copyOf(data, filled);
    }
}
