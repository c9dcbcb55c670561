package io.ratelimit.compatibility;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.asm.ClassReader;
import org.springframework.asm.ClassVisitor;
import org.springframework.asm.FieldVisitor;
import org.springframework.asm.MethodVisitor;
import org.springframework.asm.SpringAsmInfo;

/**
 * Finds the symbols that a class references but that are missing from the class path. It reads class files, so it also
 * covers code that no test executes.
 */
final class LinkageChecker {
    private static final int UTF8_TAG = 1;
    private static final int CLASS_TAG = 7;
    private static final int FIELD_TAG = 9;
    private static final int METHOD_TAG = 10;
    private static final int INTERFACE_METHOD_TAG = 11;
    private static final Pattern DESCRIPTOR_CLASS_PATTERN = Pattern.compile("L([a-z]+/[\\w/$]+)[;<]");

    /** A parsed class file. {@code members} maps the name and descriptor of each member to its access flags. */
    private record ClassFile(ClassReader reader, Map<String, Integer> members) {}

    private final Map<String, Optional<ClassFile>> classFilesByName = new HashMap<>();

    /**
     * Returns the missing classes and members that {@code className} references, and the abstract methods that it does
     * not implement. Class names are in the JVM's internal form, such as {@code a/b/C}.
     */
    Set<String> findMissingSymbols(String className) {
        ClassReader reader = findClassFile(className).orElseThrow().reader();
        Set<String> missingSymbols = new TreeSet<>();
        for (int i = 1; i < reader.getItemCount(); i++) {
            // The constant pool entry after a long or a double is unused, and has offset 0.
            if (reader.getItem(i) > 0) {
                findMissingSymbolsAt(reader, reader.getItem(i)).forEach(missingSymbols::add);
            }
        }
        if (!Modifier.isAbstract(reader.getAccess())) {
            Set<String> unimplementedMethods = collectMembers(className, true);
            unimplementedMethods.removeAll(collectMembers(className, false));
            missingSymbols.addAll(unimplementedMethods);
        }
        return missingSymbols;
    }

    private Stream<String> findMissingSymbolsAt(ClassReader reader, int offset) {
        char[] buffer = new char[reader.getMaxStringLength()];
        return switch (reader.readByte(offset - 1)) {
            case UTF8_TAG ->
                DESCRIPTOR_CLASS_PATTERN
                        .matcher(new String(
                                reader.readBytes(offset + 2, reader.readUnsignedShort(offset)), StandardCharsets.UTF_8))
                        .results()
                        .map(match -> match.group(1))
                        .filter(this::isClassMissing);
            case CLASS_TAG -> Stream.of(reader.readUTF8(offset, buffer)).filter(this::isClassMissing);
            case FIELD_TAG, METHOD_TAG, INTERFACE_METHOD_TAG -> {
                String owner = reader.readClass(offset, buffer);
                int nameAndTypeOffset = reader.getItem(reader.readUnsignedShort(offset + 2));
                String member = reader.readUTF8(nameAndTypeOffset, buffer) + " "
                        + reader.readUTF8(nameAndTypeOffset + 2, buffer);
                boolean resolvable = owner.startsWith("java/")
                        || findClassFile(owner).isEmpty()
                        || streamHierarchy(owner)
                                .limit(member.startsWith("<init>") ? 1 : Long.MAX_VALUE)
                                .anyMatch(file -> file.members().containsKey(member));
                yield resolvable ? Stream.empty() : Stream.of(owner + "." + member);
            }
            default -> Stream.empty();
        };
    }

    private boolean isClassMissing(String className) {
        return !className.startsWith("[") && findClassFile(className).isEmpty();
    }

    private Set<String> collectMembers(String className, boolean abstractMembers) {
        return streamHierarchy(className)
                .flatMap(file -> file.members().entrySet().stream())
                .filter(member -> Modifier.isAbstract(member.getValue()) == abstractMembers)
                .map(Map.Entry::getKey)
                .collect(Collectors.toCollection(TreeSet::new));
    }

    /** Returns the class {@code className}, followed by all of its superclasses and interfaces. */
    private Stream<ClassFile> streamHierarchy(String className) {
        return findClassFile(className).stream().flatMap(file -> {
            List<String> supertypes = new ArrayList<>(List.of(file.reader().getInterfaces()));
            Optional.ofNullable(file.reader().getSuperName()).ifPresent(supertypes::add);
            return Stream.concat(Stream.of(file), supertypes.stream().flatMap(this::streamHierarchy));
        });
    }

    private Optional<ClassFile> findClassFile(String className) {
        return classFilesByName.computeIfAbsent(className, absentName -> {
            try (InputStream input = LinkageChecker.class.getResourceAsStream("/" + className + ".class")) {
                return input == null ? Optional.empty() : Optional.of(readClassFile(new ClassReader(input)));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
    }

    private static ClassFile readClassFile(ClassReader reader) {
        Map<String, Integer> members = new HashMap<>();
        reader.accept(
                new ClassVisitor(SpringAsmInfo.ASM_VERSION) {
                    @Override
                    public FieldVisitor visitField(
                            int access, String name, String descriptor, String signature, Object value) {
                        members.put(name + " " + descriptor, access);
                        return null;
                    }

                    @Override
                    public MethodVisitor visitMethod(
                            int access, String name, String descriptor, String signature, String[] exceptions) {
                        members.put(name + " " + descriptor, access);
                        return null;
                    }
                },
                ClassReader.SKIP_CODE);
        return new ClassFile(reader, members);
    }
}
