//! What macOS keeps of a process's start, as `KERN_PROCARGS2` gives it.

#[derive(Debug, PartialEq)]
pub struct StartBlock {
    pub arguments: Vec<String>,
    pub variables: Vec<String>,
}

impl StartBlock {
    /// The number of arguments, the program's path, padding, and then the arguments and variables. Each ends in a NUL.
    pub fn parse(block: &[u8]) -> Option<Self> {
        let (count, rest) = block.split_first_chunk()?;
        let strings = rest.split(|&byte| byte == 0).skip(1).skip_while(|padding| padding.is_empty());
        let mut strings = strings.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let arguments = strings.by_ref().take(usize::try_from(i32::from_ne_bytes(*count)).ok()?).collect();
        Some(Self { arguments, variables: strings.take_while(|variable| !variable.is_empty()).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::StartBlock;

    #[test]
    fn arguments_keep_their_spaces_and_may_be_empty() {
        let block = [&3_i32.to_ne_bytes()[..], b"/bin/sh\0\0\0\0sh\0a b\0\0A=1\0B=x y\0\0\0other\0"].concat();
        let parsed = StartBlock::parse(&block).unwrap();
        assert_eq!(parsed.arguments, ["sh", "a b", ""]);
        assert_eq!(parsed.variables, ["A=1", "B=x y"]);
        assert_eq!(StartBlock::parse(&[1, 0]), None);
    }
}
